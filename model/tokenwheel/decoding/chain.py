"""Applies the active sampling rules in order, to turn a model's logits into probabilities."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tokenwheel import backend
from tokenwheel.decoding import samplers
from tokenwheel.decoding.rules import custom
from tokenwheel.decoding.rules.checks import checked, checked_softmax
from tokenwheel.decoding.rules.sampling import CUTTING, ORDERS, RULES, Sampling
from tokenwheel.decoding.step import Effects
from tokenwheel.decoding.texts import Start, Text
from tokenwheel.errors import InputError, SettingError
from tokenwheel.protocol import Floats, Model

# Takes logits (rows, vocabulary) and the text of each row, and returns new logits.
Processor = Callable[[Floats, Sequence[Text]], Floats]
UNUSABLE = (
    "The scores hold NaN or infinity, or rule out every piece, so there is no wheel. "
    "If they are a model's, its weights are damaged."
)


class Chain:
    """The logits processors for one set of sampling settings, in the order in which they run.

    With `explain`, it also records which rule removed or changed each token, for `--trace`.
    """

    def __init__(self, sampling: Sampling, model: Model | None, explain: bool = False) -> None:
        self.sampling = sampling
        self.explain = explain
        self.processors = {
            name: _processor(name, sampling, model) for name in names_in_order(sampling)
        }
        if (function := sampling.custom) is not None:
            label = f"custom {custom.name_of(function)}"
            self.processors[label] = _by_row(custom.apply, [function])
        # Greedy comes last, so that it takes the argmax of what the user's function returns.
        if sampling.temperature == 0 and sampling.num_beams == 1:
            greedy = _from_samplers("greedy")
            self.processors["greedy"] = lambda logits, _: greedy(logits)
        self.softmax = _from_samplers("softmax")
        self.penalties = [name for name in self.processors if name in RULES and name not in CUTTING]
        self.cuts = [name for name in self.processors if name not in self.penalties]

    def apply(self, logits: Floats, texts: Sequence[Text]) -> tuple[Floats, list[Effects]]:
        """Applies all the rules and the softmax, and returns the probabilities for each row.

        It also returns what each rule did to each row. That record is empty without `explain`.
        """
        require_usable(logits)
        cuts = [Effects() for _ in texts]
        logits = self._run(list(self.processors), logits, texts, cuts if self.explain else ())
        return self.softmax(logits), cuts

    def penalised(self, logits: Floats, texts: Sequence[Text]) -> Floats:
        """Returns the logits after only the bias and the penalties. The C sampler does the rest."""
        return self._run(self.penalties, logits, texts) if self.penalties else logits

    def logits(self, logits: Floats, texts: Sequence[Text]) -> Floats:
        """Returns the logits after all the rules, without the softmax, for beam search."""
        return self._run(list(self.processors), logits, texts)

    def _run(
        self,
        names: Sequence[str],
        logits: Floats,
        texts: Sequence[Text],
        cuts: Sequence[Effects] = (),
    ) -> Floats:
        logits = logits.astype(np.float64)
        for name in names:
            before = logits
            with np.errstate(over="ignore"):  # a huge penalty at a tiny temperature gives -inf
                logits = self.processors[name](before, texts)
            if name not in CUTTING and np.isneginf(logits.max(axis=1)).any():
                raise SettingError(
                    name, f"{name} has ruled out every piece, so there is no wheel. Loosen it."
                )
            for row, effects in enumerate(cuts):
                effects.cut[name] = np.isneginf(logits[row]) & np.isfinite(before[row])
                if name in self.penalties:
                    kept = np.isfinite(logits[row])
                    after = np.where(kept, logits[row], 0)
                    effects.moved[name] = after - np.where(kept, before[row], 0)
        return logits


def require_usable(logits: Floats) -> None:
    if not np.isfinite(logits.max(axis=1)).all():
        raise InputError(UNUSABLE)


def names_in_order(sampling: Sampling) -> list[str]:
    names = [name for name, rule in RULES.items() if rule.stage == "bias"]
    names += [name for name, rule in RULES.items() if rule.stage == "penalty"]
    names += dict.fromkeys([*ORDERS[sampling.order].split(), *CUTTING])
    if sampling.temperature == 0:  # Greedy keeps one token, so later rules would do nothing.
        names = names[: names.index("temperature")]
    named = sampling.specified()
    return [name for name in names if name in named]


def _processor(name: str, sampling: Sampling, model: Model | None) -> Processor:
    rule = RULES[name]
    value = getattr(sampling, name)
    if rule.prepare:
        value = rule.prepare(value, model)
    arguments = [value, *(getattr(sampling, option) for option in rule.options)]
    function = _from_samplers(name) if hasattr(samplers, name) else _as_patched(rule.function)
    if rule.reads_text:
        return _by_row(function, arguments)
    return lambda logits, _: function(logits, *arguments)


def _as_patched(function: Callable[..., Floats]) -> Callable[..., Floats]:
    """Looks a function up in its module again, in case a notebook has replaced it there."""
    module = sys.modules.get(function.__module__)
    return getattr(module, getattr(function, "__name__", ""), function)


def _from_samplers(name: str) -> Callable[..., Floats]:
    """Returns the named function from samplers.py.

    If the user has edited that file, the function is wrapped so that its results are validated.
    """
    function: Callable[..., Floats] = getattr(samplers, name)
    if not backend.is_edited(backend.SAMPLERS):
        return function
    check = checked_softmax if name == "softmax" else checked
    return partial(check, f"{name} in samplers.py", function)


def _by_row(function: Callable[..., Floats], arguments: Sequence[Any]) -> Processor:
    def process(logits: Floats, texts: Sequence[Text]) -> Floats:
        rows = zip(logits, texts, strict=True)
        return np.array([function(row, text, *arguments) for row, text in rows])

    return process


def probs_without_text(
    logits: Floats, sampling: Sampling, explain: bool = False
) -> tuple[Floats, list[Effects]]:
    """Applies the sampling settings to bare logits, and returns the same as `Chain.apply`.

    There are no earlier tokens, so repetition penalties have no effect.
    """
    if sampling.num_beams > 1:
        raise SettingError("num_beams", "num_beams needs a model, and builds no wheel. Drop it.")
    chance = sampling.xtc_probability
    if 0 < chance < 1:  # XTC acts at random, so average the distributions with and without it.
        with_xtc, _ = probs_without_text(logits, sampling.changed(xtc_probability=1))
        without, cuts = probs_without_text(logits, sampling.changed(xtc_probability=0), explain)
        return chance * with_xtc + (1 - chance) * without, cuts
    blank = Text(None, Start([], seed=0))
    return Chain(sampling, None, explain).apply(logits, [blank] * len(logits))
