"""Chooses which of a comparison's texts to show as examples, and which part of each."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.measures.stuck import PLACES, Stuck
from tokenwheel.views.comparison.columns import label, rows_by_strategy

DIVERGENCE_CHARACTERS = 60
SHOWN_SAMPLES = 6
SHOWN_ITEMS = 10  # of a list
NO_PROMPT = -1  # the prompt number for texts from `--texts` that match none of the prompts


@dataclass(frozen=True)
class ShownText:
    text: str
    thinking: str = ""
    loop: Stuck | None = None
    right: bool | None = None
    focus: int | None = None  # the offset that an excerpt should include, if there is no loop

    def loop_start(self, part: str) -> int | None:
        return self.loop.start if self.loop and self.loop.part == part else None

    @property
    def loop_elsewhere(self) -> str:
        """Describes the text's loop if it is in tool calls or spans chat turns. Otherwise ""."""
        if self.loop is None or self.loop.part in ("thinking", "answer"):
            return ""
        return f"(stuck {PLACES[self.loop.part]}) {self.loop.phrase}"

    def excerpt(self, size: int) -> tuple[str, int | None]:
        """Returns an excerpt of about `size` characters, and the index where its loop starts.

        The index is None if the text does not loop.
        """
        if self.loop_elsewhere:
            return self.loop_elsewhere[:size], 0
        if self.thinking and (not self.text or self.loop_start("thinking") is not None):
            return around_loop(self.thinking, self.loop_start("thinking"), size, "(thinking) ")
        if self.loop is None:
            return around_loop(self.text or "(empty)", self.focus, size)[0], None
        return around_loop(self.text or "(empty)", self.loop_start("answer"), size)


def around_loop(text: str, start: int | None, size: int, lead: str = "") -> tuple[str, int | None]:
    """Cuts a text to about `size` characters, keeping the place where it starts to loop.

    `start` is the index of that place, or None if there is no loop. Returns the excerpt, with
    `lead` put in front of it, and the index of the same place in the returned string.
    """
    first = 0
    if start is not None and start > size // 2:
        first = start - size // 3
        first = max(first, text.find(" ", first, start) + 1)  # begin with a whole word
        lead += "…"
    ending = "…" if first + size < len(text) else ""
    shown = lead + text[first : first + size] + ending
    return shown, None if start is None else len(lead) + start - first


@dataclass(frozen=True)
class Examples:
    """Example texts to show side by side: what each compared strategy wrote for one prompt."""

    heading: str
    prompt: str
    texts: list[tuple[str, ShownText]]  # each with its row's label


def texts_by_prompt(row: Row) -> dict[int, list[ShownText]]:
    texts = defaultdict(list)
    facts = itertools.zip_longest(row.texts, row.thinking, row.loops, row.right, row.prompt_numbers)
    for text, thinking, loop, right, prompt in itertools.islice(facts, len(row.texts)):
        number = NO_PROMPT if prompt is None else prompt
        texts[number].append(ShownText(text, thinking or "", loop, right))
    return dict(texts)


def examples_of(comparison: Comparison) -> Examples:
    """Picks an example text for each compared strategy, preferring a prompt that led to a loop."""
    rows = [row for row in rows_by_strategy(comparison) if row.texts]
    if len(comparison.models) > 1:  # there is only room for the models' own texts
        rows = [row for row in rows if row.name != HUMAN]
    if comparison.is_list and len(set(comparison.prompts)) == 1:
        return _items(comparison, rows)
    if not comparison.prompts:
        return _one_of_each(comparison, rows)
    place = _place_of_a_loop(comparison, rows)
    number, sample = place or (0, 0)
    texts = []
    for row in rows:
        by_prompt = texts_by_prompt(row)
        if own := by_prompt.get(number) or by_prompt.get(NO_PROMPT):
            texts.append((label(row, comparison), own[sample if sample < len(own) else 0]))
    if comparison.cure and texts and (start := texts[0][1].loop_start("answer")):
        # The cured texts begin like the stuck one, so they are shown where its loop was.
        texts = [(name, replace(each, focus=min(start, len(each.text)))) for name, each in texts]
    heading = "Texts for " + ("a prompt that led to a loop" if place else "the first prompt")
    if len(comparison.prompts) == 1:
        heading = "Texts for the prompt"
    if answers := dict(enumerate(comparison.answers)).get(number):
        heading += f", whose answer is {' or '.join(answers)}"
    return Examples(heading, comparison.prompts[number], texts)


def _one_of_each(comparison: Comparison, rows: list[Row]) -> Examples:
    texts = []
    for row in rows:
        own = list(itertools.chain(*texts_by_prompt(row).values()))
        texts.append((label(row, comparison), next((each for each in own if each.loop), own[0])))
    return Examples("One text of each row, and a stuck one if it has any", "", texts)


def _items(comparison: Comparison, rows: list[Row]) -> Examples:
    prompt = comparison.prompts[0]
    texts = []
    for row in rows:
        items = ", ".join(prompt + text or "(empty)" for text in row.texts[:SHOWN_ITEMS])
        texts.append((label(row, comparison), ShownText(items)))
    return Examples("The first items of each row", "", texts)


def _place_of_a_loop(comparison: Comparison, rows: list[Row]) -> tuple[int, int] | None:
    """Returns the (prompt number, sample number) of the first text that loops, or None."""
    stuck = []
    for row in rows:
        by_prompt = texts_by_prompt(row) if row.name != HUMAN else {}
        by_prompt.pop(NO_PROMPT, None)
        places = ((n, at) for n in by_prompt for at, text in enumerate(by_prompt[n]) if text.loop)
        stuck.append(list(places))
    if comparison.cure and len(stuck) > 1:  # Prefer a text that the new setting cured.
        stuck.insert(0, sorted(set(stuck[0]) - set(stuck[1])))
    return next(itertools.chain(*stuck), None)


def divergences(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Finds where each of the first few texts begins to differ from all the other texts.

    Returns a pair for each text: the characters just before that point, and those just after it.
    """
    found = []
    for number, text in enumerate(texts[:SHOWN_SAMPLES]):
        others = [*texts[:number], *texts[number + 1 :]]
        shared = max(len(commonprefix([text, other])) for other in others)
        start = max(0, shared - DIVERGENCE_CHARACTERS // 2)
        before = ("…" if start else "") + text[start:shared]
        found.append((before, text[shared : start + DIVERGENCE_CHARACTERS]))
    return found
