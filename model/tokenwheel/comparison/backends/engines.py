"""The table of inference engines: how to recognise each one, and which settings it takes.

Engines truncate the distribution by default. So a request sends every setting that the engine has,
and turns off those that the user did not ask for.
"""

import itertools
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenwheel.comparison.backends import llama_cpp
from tokenwheel.comparison.backends.endpoint import Endpoint, RefusedError
from tokenwheel.comparison.backends.llama_cpp import PENALTIES, cuts_in_order
from tokenwheel.comparison.backends.ollama_api import OllamaApi
from tokenwheel.comparison.backends.openai_api import OpenAIApi
from tokenwheel.comparison.backends.writer import CannotSendError, ServerDefaults, Writer
from tokenwheel.decoding.rules.sampling import OPTIONS, Order, Sampling
from tokenwheel.errors import InputError

Engine = str  # a key of ENGINES
Api = OpenAIApi | OllamaApi
Fields = dict[str, Any]
OPENAI_SETTINGS = "temperature", "top_p", "presence_penalty", "frequency_penalty"
COMMON_SETTINGS = "temperature", "top_k", "top_p", "min_p", *PENALTIES
TRANSFORMERS_CUTS = (
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "typical_p",
    "epsilon_cutoff",
    "eta_cutoff",
)
TRANSFORMERS_OTHERS = "repetition_penalty", "no_repeat_ngram_size", "num_beams"
NEWER_RUNNER = "In Ollama 0.24, models on the newer runner, such as Qwen3, ignore penalties."
# The names that some engines use for our settings.
OTHER_NAMES = {
    "repetition_penalty": "repeat_penalty",
    "min_new_tokens": "min_tokens",
    "mirostat_tau": "mirostat",
    "temperature": "do_sample",
}
CONTINUE_FINAL_MESSAGE = {"continue_final_message": True, "add_generation_prompt": False}
# Each of these pairs gives the same distribution in either order.
COMMUTING = [{"top_k", "temperature"}, {"top_k", "min_p"}, {"top_n_sigma", "temperature"}]


@dataclass(frozen=True)
class Dialect:
    title: str
    takes: Collection[str]  # the names of our settings that it supports
    fields: Callable[[Sampling], Fields]  # converts our settings to its request fields
    # The order in which it applies temperature and truncation. There is none if the request
    # chooses the order, and there are two if it depends on the model.
    orders: tuple[Order, ...] = ()
    caveats: Mapping[str, str] = field(default_factory=dict)  # see `caveats_for`
    api: type[Api] = OpenAIApi
    owner: str | None = None  # what its /v1/models gives as `owned_by`
    front_page: bytes | None = None  # what its root page says, for when `owned_by` varies
    scores_text: bool = False  # whether it gives the logprobs of a given text
    retries_500: bool = True  # whether a request that got status 500 is worth sending again
    # The request fields that turn off its prompt cache, which can change the text for a seed.
    reproducible: Fields = field(default_factory=dict)
    # Formats the request fields and the caveats as text that the user can paste.
    paste: Callable[[Fields, list[str]], str] | None = None
    # Further caveats for that text, unless the comparison ran on this engine and so tested them.
    paste_caveats: Mapping[str, str] = field(default_factory=dict)
    # What the guard needs to know:
    continuing: Fields | None = None  # the fields that make it continue an assistant's message
    continues_thinking: bool = False
    may_ignore_penalties: bool = False

    def translate(self, sampling: Sampling) -> Fields:
        """Returns the request fields for these settings. Raises if the engine lacks one of them."""
        options = [option for name in self.takes for option in OPTIONS.get(name, ())]
        for name in sampling.specified():
            if name not in (*self.takes, *options, "order"):
                raise CannotSendError(f"{name} cannot be sent to {self.title}.")
        if any(isinstance(key, str) for key in sampling.logit_bias):
            raise CannotSendError(f"logit_bias must be given to {self.title} by id, as in #42=-5.")
        fields = self.fields(sampling)
        if not isinstance(sampling, ServerDefaults):
            return fields
        given = {*sampling.specified(), *map(OTHER_NAMES.get, sampling.specified())}
        return {name: value for name, value in fields.items() if name in given}

    def require_order(self, sampling: Sampling, order: Order) -> None:
        if swapped := swapped_cuts(sampling, order):
            raise CannotSendError(
                f"{self.title} applies {swapped[1]} before {swapped[0]}, which is another wheel "
                f"(order={order} measures that one)."
            )


def swapped_cuts(sampling: Sampling, order: Order) -> tuple[str, str] | None:
    """Returns two sampling settings that an engine would apply in the wrong order, or None.

    `order` is the engine's order. A pair is ignored if either order gives the same distribution.
    """
    if isinstance(sampling, ServerDefaults):  # The user asked for the server's own order.
        return None
    theirs = cuts_in_order(sampling.changed(order=order))
    their_pairs = set(itertools.combinations(theirs, 2))
    for first, second in itertools.combinations(cuts_in_order(sampling), 2):
        if (second, first) in their_pairs and {first, second} not in COMMUTING:
            return first, second
    return None


def caveats_for(sampling: Sampling, caveats: Mapping[str, str]) -> list[str]:
    """Returns the warnings in `caveats` that apply to these sampling settings.

    Each key is a list of setting names, separated by spaces. Its warning applies if all of those
    settings are in use.
    """
    named = sampling.specified().keys()
    return list(dict.fromkeys(text for key, text in caveats.items() if named >= set(key.split())))


def _values(sampling: Sampling, names: Collection[str]) -> Fields:
    values = {name: getattr(sampling, name) for name in names}
    if sampling.logit_bias:
        values["logit_bias"] = {str(id_): bias for id_, bias in sampling.logit_bias.items()}
    return values


def _vllm_fields(sampling: Sampling) -> Fields:
    fields = _values(sampling, COMMON_SETTINGS)
    return fields | {"top_k": sampling.top_k or -1, "min_tokens": sampling.min_new_tokens}


def _lmstudio_fields(sampling: Sampling) -> Fields:
    fields = _values(sampling, COMMON_SETTINGS)
    fields["repeat_penalty"] = fields.pop("repetition_penalty")
    return fields


def _ollama_fields(sampling: Sampling) -> Fields:
    fields = _lmstudio_fields(sampling)
    if sampling.specified().keys() & PENALTIES:
        fields["repeat_last_n"] = llama_cpp.PENALTY_WINDOW
    return fields


def _transformers_fields(sampling: Sampling) -> Fields:
    """Returns the arguments for transformers' `generate` that give these sampling settings.

    Settings that are off are included too, to override the model's own defaults.
    """
    do_sample = sampling.temperature > 0 and sampling.num_beams == 1
    names = [*(TRANSFORMERS_CUTS if do_sample else ()), *TRANSFORMERS_OTHERS]
    names += [name for name in ("min_new_tokens", "length_penalty") if name in sampling.specified()]
    return {"do_sample": do_sample} | _values(sampling, names)


def _as_json(fields: Fields, caveats: list[str]) -> str:
    return "  ".join([json.dumps(fields), *(f"({caveat})" for caveat in caveats)])


def _as_modelfile(fields: Fields, caveats: list[str]) -> str:
    lines = [f"PARAMETER {name} {value:.12g}" for name, value in fields.items()]
    return "\n".join([*lines, *(f"# {caveat}" for caveat in caveats)])


def _as_call(fields: Fields, _caveats: list[str]) -> str:
    arguments = ", ".join(f"{name}={value}" for name, value in fields.items())
    return f"model.generate(**inputs, {arguments})"


def _counting_the_prompt(title: str) -> dict[str, str]:
    caveat = f"{title}'s presence and frequency penalties count the prompt too."
    return {"presence_penalty": caveat, "frequency_penalty": caveat}


ENGINES: dict[Engine, Dialect] = {
    "llama.cpp": Dialect(
        "llama.cpp",
        takes=llama_cpp.SETTINGS,
        fields=llama_cpp.request_fields,
        caveats=_counting_the_prompt("llama.cpp"),
        owner="llamacpp",
        retries_500=False,  # Its 500 is about the text or the context, so it would come again.
        reproducible={"cache_prompt": False},
        paste=llama_cpp.as_flags,
        continuing=CONTINUE_FINAL_MESSAGE,
        continues_thinking=True,
    ),
    "ollama": Dialect(
        "Ollama",
        takes=COMMON_SETTINGS,
        fields=_ollama_fields,
        # Ollama 0.24 has two runners, and the model's architecture picks one. The older one, for
        # Llama, has llama.cpp's order. The newer one, for Qwen3, has transformers' order and
        # ignores the penalties.
        orders=("transformers", "llama.cpp"),
        caveats=_counting_the_prompt("Ollama"),
        api=OllamaApi,
        owner="library",  # or the publisher of a model that is not from Ollama's library
        front_page=b"Ollama is running",
        paste=_as_modelfile,
        paste_caveats=dict.fromkeys(PENALTIES, NEWER_RUNNER)
        | dict.fromkeys(
            ["temperature top_p", "temperature min_p"],
            "Whether Ollama cuts before or after the temperature depends on the model.",
        ),
        continuing={},
        may_ignore_penalties=True,
    ),
    "lmstudio": Dialect(
        "LM Studio",
        takes=(*COMMON_SETTINGS, "logit_bias"),  # Its docs do not mention min_p.
        fields=_lmstudio_fields,
        orders=("transformers", "llama.cpp"),
        caveats=dict.fromkeys(PENALTIES, "LM Studio decides how far back its penalties look."),
        owner="organization_owner",
    ),
    "vllm": Dialect(
        "vLLM",
        takes=(*COMMON_SETTINGS, "logit_bias", "min_new_tokens"),
        fields=_vllm_fields,
        orders=("vllm",),
        owner="vllm",
        scores_text=True,
        paste=_as_json,
        continuing=CONTINUE_FINAL_MESSAGE,
    ),
    "openai": Dialect(
        "OpenAI's API",
        takes=(*OPENAI_SETTINGS, "logit_bias"),
        fields=lambda sampling: _values(sampling, OPENAI_SETTINGS),
        orders=("transformers",),
        caveats={
            "temperature top_p": "The API does not say whether temperature or top_p acts first."
        },
        paste=_as_json,
        may_ignore_penalties=True,
    ),
    "tokenwheel": Dialect(
        "a server",
        takes=Sampling.model_fields.keys() - {"custom"},
        fields=lambda sampling: _values(sampling, sampling.specified()),
        owner="tokenwheel",
        scores_text=True,
        continuing=CONTINUE_FINAL_MESSAGE,
    ),
}
UNKNOWN_ENGINE = ENGINES["openai"]  # a server that is not recognised gets only OpenAI's settings
# This is not a server, but `to_paste` gives settings for it too.
TRANSFORMERS = Dialect(
    "transformers",
    takes=(*TRANSFORMERS_CUTS, *TRANSFORMERS_OTHERS, "min_new_tokens"),
    fields=_transformers_fields,
    orders=("transformers",),
    paste=_as_call,
)


def checked_engine(name: str | None) -> Engine | None:
    if name and name not in ENGINES:
        raise InputError(f"engine cannot be {name!r}. Give {' or '.join(ENGINES)}.")
    return name or None


def engine_owned_by(owner: object) -> Engine | None:
    return next((name for name in ENGINES if owner and owner == ENGINES[name].owner), None)


def detect_engine(endpoint: Endpoint) -> Engine | None:
    """Returns the engine that a server runs, or None if its answers do not show that."""
    if endpoint.is_openai:
        return "openai"
    try:
        owner = endpoint.ask(f"{endpoint.url}/models")["data"][0]["owned_by"]
    except RefusedError as error:
        if error.status == 401:
            raise
        return None
    except (LookupError, TypeError):
        owner = None
    if engine := engine_owned_by(owner):
        return engine
    page = endpoint.front_page()
    return next((name for name in ENGINES if ENGINES[name].front_page == page), None)


def to_paste(sampling: Sampling, writer: Writer) -> dict[str, str]:
    """Returns the flags or code that a user can paste into each engine to get these settings.

    For an engine that cannot apply the settings, the text gives the reason instead.
    """
    texts = {}
    for name, dialect in [*ENGINES.items(), ("transformers", TRANSFORMERS)]:
        if dialect.paste is None:
            continue
        try:
            fields = dialect.translate(sampling)
            if dialect.orders and all(swapped_cuts(sampling, order) for order in dialect.orders):
                dialect.require_order(sampling, dialect.orders[0])
            caveats = caveats_for(sampling, dialect.caveats)
            if name != getattr(writer, "engine", None):
                caveats += caveats_for(sampling, dialect.paste_caveats)
            if dialect is TRANSFORMERS:  # by default it stops after 20 tokens
                fields["max_new_tokens"] = writer.length
            texts[name] = dialect.paste(fields, caveats)
        except CannotSendError as error:
            texts[name] = f"Not possible: {error}"
    return texts
