"""Our settings as llama.cpp's request fields, and as its flags."""

import json
from typing import Any

from tokenwheel.comparison.backends.writer import CannotSendError
from tokenwheel.decoding.chain import names_in_order
from tokenwheel.decoding.rules.constraints import BAN
from tokenwheel.decoding.rules.sampling import CUTTING, OPTIONS, Sampling

# Each cut's name in llama.cpp's list of samplers.
SAMPLERS = {
    "temperature": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "typical_p": "typ_p",
    "top_n_sigma": "top_n_sigma",
    "xtc_probability": "xtc",
}
PENALTIES = "repetition_penalty", "presence_penalty", "frequency_penalty"
SETTINGS = *SAMPLERS, *PENALTIES, "dry_multiplier", "mirostat_tau", "logit_bias"
PENALTY_WINDOW = 32_768  # tokens; the default is 64, and in Ollama -1 turns the penalties off
# The flags that are not their field's name.
FLAGS = {
    "temperature": "--temp",
    "typical_p": "--typical",
    "top_n_sigma": "--top-nsigma",
    "mirostat_tau": "--mirostat-ent",
    "mirostat_eta": "--mirostat-lr",
}
IDLE = {"typical_p": 1, "top_n_sigma": -1, "xtc_probability": 0, "mirostat": 0, "dynatemp_range": 0}


def cuts_in_order(sampling: Sampling) -> list[str]:
    return [name for name in names_in_order(sampling) if name in CUTTING]


PER_REQUEST = "dry_sequence_breakers", "logit_bias"  # llama-server ignores their flags


def request_fields(sampling: Sampling) -> dict[str, Any]:
    """Only the samplers that `samplers` lists act, and in that order."""
    fields: dict[str, Any] = {name: getattr(sampling, name) for name in SAMPLERS}
    fields |= {"top_n_sigma": sampling.top_n_sigma or -1, "mirostat": 0, "dynatemp_range": 0}
    samplers = []
    if sampling.named().keys() & PENALTIES:
        samplers.append("penalties")
        fields["repeat_penalty"] = sampling.repetition_penalty
        fields["repeat_last_n"] = PENALTY_WINDOW
        fields["presence_penalty"] = sampling.presence_penalty
        fields["frequency_penalty"] = sampling.frequency_penalty
    if sampling.dry_multiplier:
        samplers.append("dry")
        for name in ("dry_multiplier", *OPTIONS["dry_multiplier"]):
            fields[name] = getattr(sampling, name)
        fields["dry_penalty_last_n"] = PENALTY_WINDOW
        fields["dry_sequence_breakers"] = ["\x01"]  # it insists on one, and no text has this
    if sampling.xtc_probability:
        fields["xtc_threshold"] = sampling.xtc_threshold
    cuts = cuts_in_order(sampling)
    if "mirostat_tau" in cuts:
        cuts.remove("mirostat_tau")
        if samplers or set(cuts) - {"temperature"}:
            raise CannotSendError("llama.cpp's mirostat turns off all but the temperature.")
        fields["mirostat"] = 2
        fields["mirostat_tau"] = sampling.mirostat_tau
        fields["mirostat_eta"] = sampling.mirostat_eta
    if sampling.logit_bias:
        biases = sampling.logit_bias.items()
        fields["logit_bias"] = [[id_, False if bias == BAN else bias] for id_, bias in biases]
    if "temperature" not in cuts:
        cuts.append("temperature")
    fields["samplers"] = samplers + [SAMPLERS[name] for name in cuts]
    return fields


def as_flags(fields: dict[str, Any], caveats: list[str]) -> str:
    words = [f'--samplers "{";".join(fields["samplers"])}"'] if "samplers" in fields else []
    for name, value in fields.items():
        if name == "logit_bias":
            for id_, bias in value:
                words.append(f"--logit-bias {id_}{'-inf' if bias is False else format(bias, '+g')}")
        elif name == "dry_sequence_breakers":
            words.append("--dry-sequence-breaker none")
        elif name != "samplers" and value != IDLE.get(name):
            flag = FLAGS.get(name, "--" + name.replace("_", "-"))
            words.append(f"{flag} {value:g}")
    if per_request := {name: fields[name] for name in PER_REQUEST if name in fields}:
        caveats = [*caveats, f"llama-server needs this in each request: {json.dumps(per_request)}"]
    return " ".join([*words, *(f"# {caveat}" for caveat in caveats)])
