"""Parses and formats sampling settings as flags, or as strings like `temperature=0.8,top_k=40`."""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tokenwheel.decoding.rules import custom
from tokenwheel.decoding.rules.constraints import BAN
from tokenwheel.decoding.rules.sampling import CUTTING, OPTIONS, Sampling
from tokenwheel.errors import InputError

PIECE_BY_ID = re.compile(r"#(\d{1,9})")
BIAS = re.compile(r"(?P<text>.+)[=:]\s*(?P<bias>[^=:]+)", re.DOTALL)


def spec_of(sampling: Sampling) -> str:
    """Returns the settings in the form that `compare --strategy` takes, such as `top_p=0.9`."""
    return ",".join(
        f"{name}={value}" if value else name for name, value in _names_and_values(sampling)
    )


def flags_of(sampling: Sampling) -> list[str]:
    flags = []
    for name, value in _names_and_values(sampling):
        flags.append("--" + name.replace("_", "-"))
        if value:
            flags.append(value)
    return flags


def _names_and_values(sampling: Sampling) -> Iterator[tuple[str, str]]:
    """Yields each active setting's name and its value as text, which is "" for a switch."""
    named = sampling.specified() or {"temperature": 1}
    idle = {option for name, options in OPTIONS.items() if name not in named for option in options}
    for name, value in named.items():
        if name in idle:
            continue
        if name == "temperature" and value == 0 and len(named.keys() & CUTTING) == 1:
            yield "greedy", ""
        elif name == "logit_bias":
            yield from ((name, _typed_bias(key, bias)) for key, bias in value.items())
        elif name == "custom":
            yield name, custom.name_of(value)
        elif isinstance(value, bool):
            yield name, ""
        else:
            yield name, f"{value:.12g}" if isinstance(value, float) else str(value)


def _typed_bias(key: int | str, bias: float) -> str:
    text = f"#{key}" if isinstance(key, int) else json.dumps(key, ensure_ascii=False)
    return f"{text}=ban" if bias == BAN else f"{text}={bias:.12g}"


def parse_biases(typed: Iterable[str]) -> dict[int | str, float]:
    """Parses TEXT=NUMBER or TEXT=ban. TEXT may be a quoted JSON string, or an id such as #42."""
    biases: dict[int | str, float] = {}
    for each in typed:
        try:
            if not (found := BIAS.fullmatch(each)):
                raise ValueError
            number = found["bias"].strip().replace("\N{MINUS SIGN}", "-")
            bias = BAN if number == "ban" else float(number)
        except ValueError:
            raise InputError(
                f"logit_bias cannot be {each!r}. Write it like ' the=-5' or ' the=ban'."
            ) from None
        key = _bias_key(found["text"])
        if key in biases:
            raise InputError(f"logit_bias: {key!r} is given twice. Drop one.")
        biases[key] = bias
    return biases


def _bias_key(text: str) -> int | str:
    if found := PIECE_BY_ID.fullmatch(text):
        return int(found[1])
    if text.startswith('"'):
        with suppress(ValueError):  # then the quote is part of the text
            return str(json.loads(text, strict=False))
    return text.replace("\\n", "\n")


def shell_line(words: Iterable[object]) -> str:
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)
