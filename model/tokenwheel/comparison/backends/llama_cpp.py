"""Translates our sampling settings into llama.cpp's request fields and command-line flags."""

import json
from typing import Any

from tokenwheel.comparison.backends.writer import CannotSendError
from tokenwheel.decoding.chain import names_in_order
from tokenwheel.decoding.rules.constraints import BAN
from tokenwheel.decoding.rules.sampling import CUTTING, OPTIONS, Sampling

# Maps our settings to their names in llama.cpp's `samplers` list.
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
# How many tokens the penalties look back. The default is only 64, and -1, which should mean all of
# them, turns the penalties off in Ollama.
PENALTY_WINDOW = 32_768
# The flags whose names differ from those of their request fields.
FLAGS = {
    "temperature": "--temp",
    "typical_p": "--typical",
    "top_n_sigma": "--top-nsigma",
    "mirostat_tau": "--mirostat-ent",
    "mirostat_eta": "--mirostat-lr",
}
# The values that turn these samplers off. They are the defaults, so they need no flag.
OFF = {"typical_p": 1, "top_n_sigma": -1, "xtc_probability": 0, "mirostat": 0, "dynatemp_range": 0}
PER_REQUEST = "dry_sequence_breakers", "logit_bias"  # llama-server ignores their flags


def cuts_in_order(sampling: Sampling) -> list[str]:
    """Returns the temperature and truncation settings in use, in the order that they apply."""
    return [name for name in names_in_order(sampling) if name in CUTTING]


def request_fields(sampling: Sampling) -> dict[str, Any]:
    fields: dict[str, Any] = {name: getattr(sampling, name) for name in SAMPLERS}
    fields |= {"top_n_sigma": sampling.top_n_sigma or -1, "mirostat": 0, "dynatemp_range": 0}
    samplers = []
    if sampling.specified().keys() & PENALTIES:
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
        # We want no breakers, but llama.cpp refuses an empty list. No text has this character.
        fields["dry_sequence_breakers"] = ["\x01"]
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
    # llama.cpp runs only the samplers that this field lists, and in this order.
    fields["samplers"] = samplers + [SAMPLERS[name] for name in cuts]
    return fields


def as_flags(fields: dict[str, Any], caveats: list[str]) -> str:
    """Returns request fields as llama.cpp's flags, followed by the caveats as a shell comment."""
    words = [f'--samplers "{";".join(fields["samplers"])}"'] if "samplers" in fields else []
    for name, value in fields.items():
        if name == "logit_bias":
            for id_, bias in value:
                words.append(f"--logit-bias {id_}{'-inf' if bias is False else format(bias, '+g')}")
        elif name == "dry_sequence_breakers":
            words.append("--dry-sequence-breaker none")
        elif name != "samplers" and value != OFF.get(name):
            flag = FLAGS.get(name, "--" + name.replace("_", "-"))
            words.append(f"{flag} {value:g}")
    if per_request := {name: fields[name] for name in PER_REQUEST if name in fields}:
        caveats = [*caveats, f"llama-server needs this in each request: {json.dumps(per_request)}"]
    return " ".join([*words, *(f"# {caveat}" for caveat in caveats)])
