"""Parses the SPEC of `--strategy`, such as `greedy`, `top_k=40` or the sweep `top_p=0.8:1:0.1`."""

import itertools
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from tokenwheel.comparison.backends.writer import ServerDefaults
from tokenwheel.comparison.rows import HUMAN
from tokenwheel.corpus.files import Source, read_toml
from tokenwheel.decoding.rules import custom
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import parse_biases, spec_of
from tokenwheel.errors import InputError, about, spelled
from tokenwheel.settings import unknown_key

DEFAULT_STRATEGIES = (
    "greedy",
    "temperature=0.5",
    "temperature=1",
    "temperature=1.5",
    "top_k=40",
    "top_p=0.9",
)
MAX_STRATEGIES = 200
SETTING = re.compile(r'(?:(?<==)"(?:[^"\\]|\\.)*"|[^,])+')  # reads up to a comma outside quotes
UNSWEPT = "logit_bias", "custom"  # a colon in their values means something else
Strategy = str | Sampling | custom.Sampler


def parse_strategies(specs: Iterable[Strategy], may_run_code: bool = True) -> dict[str, Sampling]:
    """Parses the strategies into a dict from each one's name to its sampling settings.

    A range of values, such as `temperature=0.2:1:0.2`, gives one entry for each value.
    """
    strategies: dict[str, Sampling] = {}
    for spec in specs:
        if isinstance(spec, str):
            with about(f"strategy {spec!r}"):
                strategies |= _parse(spec, may_run_code)
        elif isinstance(spec, Sampling):
            _add(strategies, spec_of(spec), spec)
        elif callable(spec):
            _add(strategies, custom.name_of(spec), Sampling(custom=spec))
        else:
            raise InputError(
                f"A strategy cannot be a {type(spec).__name__}. "
                "Give a SPEC, tw.Sampling(…) or a function."
            )
        _require_few(len(strategies))
    return strategies


def _add(strategies: dict[str, Sampling], name: str, sampling: Sampling) -> None:
    """Adds a strategy under `name`, or "name (2)" if that is taken, as with two lambdas."""
    names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    free = (each for each in names if each != HUMAN and strategies.get(each, sampling) == sampling)
    strategies[next(free)] = sampling


def one_strategy(spec: Strategy) -> tuple[str, Sampling]:
    strategies = parse_strategies([spec])
    if len(strategies) > 1:
        raise InputError(f"{spec!r} is a sweep. Give the one setting that is in use now.")
    return strategies.popitem()


def sampler_files(strategies: Iterable[object]) -> list[str]:
    """Returns the FILE of each `custom=FILE:NAME` in those strategies that are strings."""
    specs = (each for each in strategies if isinstance(each, str))
    settings = (part.partition("=") for spec in specs for part in SETTING.findall(spec))
    return [
        value.strip().rpartition(":")[0] for key, _, value in settings if key.strip() == "custom"
    ]


def read_strategy_set(path: Source, encoding: str) -> list[str]:
    table = read_toml(path, encoding)
    with about(path):
        if unknown := table.keys() - {"strategies"}:
            raise unknown_key(min(unknown), ["strategies"])
        specs = table.get("strategies")
        if not specs or not isinstance(specs, list) or not all(isinstance(s, str) for s in specs):
            raise InputError('no list of strategies. Write strategies = ["greedy", "top_p=0.9"].')
        parse_strategies(specs, may_run_code=False)
    return specs


def _parse(spec: str, may_run_code: bool) -> dict[str, Sampling]:
    first, _, rest = map(str.strip, spec.partition(","))
    if first == "served":
        others = _parse(rest, may_run_code) if rest else {"": Sampling()}
        return {
            f"served,{name}".rstrip(","): ServerDefaults.with_settings_of(sampling)
            for name, sampling in others.items()
        }
    if re.search(r"=\s*\d+,\d", spec):
        raise InputError("a comma separates settings. Write decimals with a point, as in 0.8.")
    typed = _typed_settings(spec)
    if not may_run_code and "custom" in dict(typed):
        raise InputError(f"a file of settings may not run code. Give {spelled('strategy', spec)}.")
    sweeps = {key: _sweep(value) for key, value in typed if ":" in value and key not in UNSWEPT}
    fixed: dict[str, Any] = {key: value or True for key, value in typed}
    greedy = fixed.pop("greedy", False)
    if "logit_bias" in fixed:
        fixed["logit_bias"] = parse_biases(value for key, value in typed if key == "logit_bias")
    if "custom" in fixed:
        fixed["custom"] = custom.FromFile(fixed["custom"])
    _require_few(math.prod(map(len, sweeps.values())))
    strategies = {}
    for point in itertools.product(*sweeps.values()):
        swept = dict(zip(sweeps, point, strict=True))
        words = (f"{key}={swept.get(key, value)}".rstrip("=") for key, value in typed)
        strategies[",".join(words) if sweeps else spec] = Sampling.of(greedy, fixed | swept)
    return strategies


def _typed_settings(spec: str) -> list[tuple[str, str]]:
    typed: list[tuple[str, str]] = []
    for part in SETTING.findall(spec) or [""]:
        key, _, value = part.partition("=")
        key = key.strip().replace("-", "_")
        if key not in Sampling.model_fields and key != "greedy":
            if "custom" in dict(typed):
                raise InputError(
                    f"{key!r} is not a setting. To give your function a parameter, name a "
                    "functools.partial of it in its file."
                )
            raise unknown_key(key, ["greedy", *Sampling.model_fields])
        if key in dict(typed) and key != "logit_bias":
            raise InputError(f"{key} is given twice. Drop one.")
        is_switch = key == "greedy" or Sampling.model_fields[key].annotation is bool
        if (key == "greedy" and value) or not (is_switch or value.strip()):
            raise InputError("not understood. Write greedy, or settings like top_k=40,top_p=0.9.")
        typed.append((key, value if key == "logit_bias" else value.strip()))
    return typed


def _sweep(text: str) -> list[str]:
    """Returns the values of FIRST:LAST:STEP as strings, from FIRST up to and including LAST."""
    try:
        first, last, step = map(Decimal, text.split(":"))  # decimals: 0.2 + 0.1 must be 0.3
        if not first <= last or step <= 0:
            raise ValueError
        count = int((last - first) / step) + 1
    except (ValueError, ArithmeticError):
        raise InputError("a sweep is FIRST:LAST:STEP, rising, such as 0.2:1.6:0.2.") from None
    _require_few(count)
    return [f"{float(first + index * step):.12g}" for index in range(count)]


def _require_few(count: int) -> None:
    if count > MAX_STRATEGIES:
        raise InputError(f"more than the limit of {MAX_STRATEGIES} strategies. Use a larger step.")
