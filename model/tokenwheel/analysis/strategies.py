"""SPEC → named settings: `greedy`, `temperature=0.8,top_k=40`, or a sweep: `top_p=0.8:1:0.1`."""

import itertools
import math
import re
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

from tokenwheel.decoding.rules import Sampling
from tokenwheel.errors import InputError, about
from tokenwheel.settings import unknown_key
from tokenwheel.text.files import Source, read_toml

DEFAULT_STRATEGIES = (
    "greedy",
    "temperature=0.5",
    "temperature=1",
    "temperature=1.5",
    "top_k=40",
    "top_p=0.9",
)
MAX_STRATEGIES = 200


def parse_strategies(specs: Iterable[str | Sampling]) -> dict[str, Sampling]:
    strategies: dict[str, Sampling] = {}
    for spec in specs:
        if isinstance(spec, Sampling):
            strategies[spec.spec()] = spec
        else:
            with about(f"strategy {spec!r}"):
                strategies |= _parse(spec)
        _require_few(len(strategies))
    return strategies


def read_strategy_set(path: Source, encoding: str) -> list[str]:
    table = read_toml(path, encoding)
    with about(path):
        if unknown := table.keys() - {"strategies"}:
            raise unknown_key(min(unknown), ["strategies"])
        specs = table.get("strategies")
        if not specs or not isinstance(specs, list) or not all(isinstance(s, str) for s in specs):
            raise InputError('no list of strategies. Write strategies = ["greedy", "top_p=0.9"].')
        parse_strategies(specs)
    return specs


def _parse(spec: str) -> dict[str, Sampling]:
    if re.search(r"=\s*\d+,\d", spec):
        raise InputError("a comma separates settings. Write decimals with a point, as in 0.8.")
    greedy, choices = False, dict[str, list[str]]()
    for part in spec.split(","):
        key, has_value, value = (word.strip() for word in part.partition("="))
        key = key.replace("-", "_")
        if key == "greedy" and not has_value:
            greedy = True
        elif key in choices:
            raise InputError(f"{key} is given twice. Drop one.")
        elif key not in Sampling.model_fields and key != "greedy":
            raise unknown_key(key, ["greedy", *Sampling.model_fields])
        elif not has_value or key == "greedy":
            raise InputError("not understood. Write greedy, or such as temperature=0.8,top_k=40.")
        else:
            choices[key] = _sweep(value) if ":" in value else [value]
    _require_few(math.prod(map(len, choices.values())))
    strategies = {}
    for values in itertools.product(*choices.values()):
        named = dict(zip(choices, values, strict=True))
        words = ["greedy"] * greedy + [f"{key}={value}" for key, value in named.items()]
        strategies[",".join(words) if ":" in spec else spec] = Sampling.of(greedy, named)
    return strategies


def _sweep(text: str) -> list[str]:
    try:
        first, last, step = map(Decimal, text.split(":"))  # decimals: 0.2 + 0.1 must be 0.3
        if not first <= last or step <= 0:
            raise ValueError
        count = int((last - first) / step) + 1
    except (ValueError, ArithmeticError, InvalidOperation):
        raise InputError("a sweep is FIRST:LAST:STEP, rising, such as 0.2:1.6:0.2.") from None
    _require_few(count)
    return [f"{float(first + index * step):.12g}" for index in range(count)]


def _require_few(count: int) -> None:
    if count > MAX_STRATEGIES:
        raise InputError(f"more than the limit of {MAX_STRATEGIES} strategies. Use a larger step.")
