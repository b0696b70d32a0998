"""Our settings in other engines' words, with their own defaults turned off."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from tokenwheel.decoding.chain import names_in_order
from tokenwheel.decoding.rules.constraints import BAN
from tokenwheel.decoding.rules.sampling import CUTTING, OPTIONS, Order, Sampling
from tokenwheel.errors import InputError

Engine = Literal["llama.cpp", "vllm", "ollama", "openai", "tokenwheel"]
OPENAI_FIELDS = "temperature", "top_p", "presence_penalty", "frequency_penalty"
# Ours → llama.cpp's name in `samplers`, and the key and flag of its value.
LLAMA_CUTS = {
    "temperature": ("temperature", "temperature", "--temp"),
    "top_k": ("top_k", "top_k", "--top-k"),
    "top_p": ("top_p", "top_p", "--top-p"),
    "min_p": ("min_p", "min_p", "--min-p"),
    "typical_p": ("typ_p", "typical_p", "--typical"),
    "top_n_sigma": ("top_n_sigma", "top_n_sigma", "--top-nsigma"),
    "xtc_probability": ("xtc", "xtc_probability", "--xtc-probability"),
}
LLAMA_REACH = 32_768  # tokens that its penalties look back over; its default is 64
# The order of these pairs makes no difference.
COMMUTING = [{"top_k", "temperature"}, {"top_k", "min_p"}, {"top_n_sigma", "temperature"}]


class CannotSendError(InputError):
    """The engine has no way to spin this wheel."""


@dataclass
class Translation:
    fields: dict[str, Any]
    caveats: list[str] = field(default_factory=list)


def translate(sampling: Sampling, engine: Engine) -> Translation:
    """The fields of a request."""
    return TRANSLATORS[engine](sampling)


def _require_known(sampling: Sampling, engine: str, known: Collection[str]) -> None:
    options = {option for name in known for option in OPTIONS.get(name, ())}
    if unknown := [name for name in sampling.named() if name not in (*known, *options, "order")]:
        raise CannotSendError(f"{unknown[0]} cannot be sent to {engine}.")
    if any(isinstance(key, str) for key in sampling.logit_bias):
        raise CannotSendError(f"logit_bias must be given to {engine} by id, as in #42=-5.")


def _require_order(sampling: Sampling, engine: str, order: Order) -> None:
    ours = _cuts(sampling)
    theirs = _cuts(sampling.changed(order=order))
    for place, first in enumerate(ours):
        for second in ours[place + 1 :]:
            swapped = second in theirs and first in theirs[theirs.index(second) :]
            if swapped and {first, second} not in COMMUTING:
                raise CannotSendError(
                    f"{engine} applies {second} before {first}, which is another wheel "
                    f"(order={order} measures that one)."
                )


def _cuts(sampling: Sampling) -> list[str]:
    return [name for name in names_in_order(sampling) if name in CUTTING]


def _values(sampling: Sampling, names: Collection[str]) -> dict[str, Any]:
    values = {name: getattr(sampling, name) for name in names}
    if sampling.logit_bias:
        values["logit_bias"] = {str(id_): bias for id_, bias in sampling.logit_bias.items()}
    return values


def _tokenwheel(sampling: Sampling) -> Translation:
    _require_known(sampling, "a server", Sampling.model_fields.keys() - {"custom"})
    return Translation(_values(sampling, sampling.named()))


def _openai(sampling: Sampling) -> Translation:
    _require_known(sampling, "OpenAI's API", [*OPENAI_FIELDS, "logit_bias"])
    _require_order(sampling, "OpenAI's API", "transformers")
    caveats = []
    if len(_cuts(sampling)) > 1:
        caveats.append("The API does not say whether temperature or top_p acts first.")
    return Translation(_values(sampling, OPENAI_FIELDS), caveats)


def _ollama(sampling: Sampling) -> Translation:
    _require_known(sampling, "Ollama's OpenAI route", OPENAI_FIELDS)
    _require_order(sampling, "Ollama", "transformers")
    caveat = (
        "Ollama's OpenAI route cannot turn off the model's own top_k and repeat_penalty. "
        "Set them to 0 and 1 in its Modelfile, or they act in every row."
    )
    return Translation(_values(sampling, OPENAI_FIELDS), [caveat])


def _vllm(sampling: Sampling) -> Translation:
    same = [*OPENAI_FIELDS, "min_p", "repetition_penalty"]
    _require_known(sampling, "vLLM", [*same, "top_k", "logit_bias", "min_new_tokens"])
    _require_order(sampling, "vLLM", "vllm")
    renamed = {"top_k": sampling.top_k or -1, "min_tokens": sampling.min_new_tokens}
    return Translation(_values(sampling, same) | renamed)


def _llama_cpp(sampling: Sampling) -> Translation:
    """Only the samplers that `samplers` lists act, and in that order."""
    penalties = "repetition_penalty", "presence_penalty", "frequency_penalty"
    known = [*LLAMA_CUTS, *penalties, "dry_multiplier", "mirostat_tau", "logit_bias"]
    _require_known(sampling, "llama.cpp", known)
    cuts = _cuts(sampling)
    fields: dict[str, Any] = {
        key: getattr(sampling, name) for name, (_, key, _) in LLAMA_CUTS.items()
    }
    fields |= {"top_n_sigma": sampling.top_n_sigma or -1, "mirostat": 0, "dynatemp_range": 0}
    samplers = []
    if sampling.named().keys() & penalties:
        samplers.append("penalties")
        fields |= {"repeat_penalty": sampling.repetition_penalty, "repeat_last_n": LLAMA_REACH}
        fields |= {name: getattr(sampling, name) for name in penalties[1:]}
    if sampling.dry_multiplier:
        samplers.append("dry")
        fields |= {
            name: getattr(sampling, name) for name in ("dry_multiplier", *OPTIONS["dry_multiplier"])
        }
        # It insists on a breaker, so it gets one that no text has.
        fields |= {"dry_penalty_last_n": LLAMA_REACH, "dry_sequence_breakers": ["\x01"]}
    if sampling.xtc_probability:
        fields["xtc_threshold"] = sampling.xtc_threshold
    if "mirostat_tau" in cuts:
        if samplers or set(cuts) - {"temperature", "mirostat_tau"}:
            raise CannotSendError("llama.cpp's mirostat turns off all but the temperature.")
        cuts.remove("mirostat_tau")
        fields |= {
            "mirostat": 2,
            "mirostat_tau": sampling.mirostat_tau,
            "mirostat_eta": sampling.mirostat_eta,
        }
    if sampling.logit_bias:
        biases = sampling.logit_bias.items()
        fields["logit_bias"] = [[id_, False if bias == BAN else bias] for id_, bias in biases]
    ordered = cuts if "temperature" in cuts else [*cuts, "temperature"]
    fields["samplers"] = samplers + [LLAMA_CUTS[name][0] for name in ordered]
    caveats = []
    if sampling.presence_penalty or sampling.frequency_penalty:
        caveats.append("llama.cpp's presence and frequency penalties count the prompt too.")
    return Translation(fields, caveats)


TRANSLATORS: dict[Engine, Callable[[Sampling], Translation]] = {
    "llama.cpp": _llama_cpp,
    "vllm": _vllm,
    "ollama": _ollama,
    "openai": _openai,
    "tokenwheel": _tokenwheel,
}


def to_paste(sampling: Sampling) -> dict[str, str]:
    """For each engine, what gives the same wheel, or why nothing does."""
    writers: dict[str, Callable[[Sampling], str]] = {
        "llama.cpp": _llama_flags,
        "vllm": lambda sampling: _as_json(_vllm(sampling)),
        "transformers": _transformers_call,
        "openai": lambda sampling: _as_json(_openai(sampling)),
    }
    texts = {}
    for engine, write in writers.items():
        try:
            texts[engine] = write(sampling)
        except CannotSendError as error:
            texts[engine] = f"Not possible: {error}"
    return texts


def _as_json(translation: Translation) -> str:
    return "  ".join(
        [json.dumps(translation.fields), *(f"({text})" for text in translation.caveats)]
    )


def _llama_flags(sampling: Sampling) -> str:
    translation = _llama_cpp(sampling)
    if translation.caveats:
        raise CannotSendError(translation.caveats[0])
    fields = translation.fields
    words = [f'--samplers "{";".join(fields.pop("samplers"))}"']
    for id_, bias in fields.pop("logit_bias", ()):
        words.append(f"--logit-bias {id_}{'-inf' if bias is False else format(bias, '+g')}")
    if fields.pop("dry_sequence_breakers", None):
        words.append("--dry-sequence-breaker none")
    flags = {key: flag for _, key, flag in LLAMA_CUTS.values()}
    flags |= {"mirostat_tau": "--mirostat-ent", "mirostat_eta": "--mirostat-lr"}
    idle = {"dynatemp_range"} | {
        name
        for name in ("typical_p", "top_n_sigma", "xtc_probability")
        if name not in sampling.named()
    }
    for key, value in fields.items():
        if key not in idle and (key != "mirostat" or value):
            words.append(f"{flags.get(key, '--' + key.replace('_', '-'))} {value:g}")
    return " ".join(words)


def _transformers_call(sampling: Sampling) -> str:
    """Every value is stated, since a model's generation config brings defaults of its own."""
    always = ["repetition_penalty", "no_repeat_ngram_size", "num_beams"]
    cuts = ["temperature", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"]
    _require_known(sampling, "transformers", [*always, *cuts, "min_new_tokens"])
    _require_order(sampling, "transformers", "transformers")
    spins = sampling.temperature > 0 and sampling.num_beams == 1
    named = [name for name in ("min_new_tokens", "length_penalty") if name in sampling.named()]
    values = {"do_sample": spins} | _values(sampling, [*(cuts if spins else ()), *always, *named])
    return (
        f"model.generate(**inputs, {', '.join(f'{key}={value}' for key, value in values.items())})"
    )
