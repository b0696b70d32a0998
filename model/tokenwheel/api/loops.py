"""Scan the answers in some files for loops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenwheel.corpus.answers import Answers, Label
from tokenwheel.corpus.files import Source, name_of
from tokenwheel.corpus.reading import Reading
from tokenwheel.errors import InputError, spelled
from tokenwheel.measures.intervals import Interval, wilson
from tokenwheel.measures.loops import Loop, LoopDetector
from tokenwheel.progress import SILENT, Progress

EXCERPT = 1200  # characters up to where a loop was found
EXAMPLES = 200  # stuck answers that a tally keeps


@dataclass(frozen=True)
class Verdict:
    label: Label
    loop: Loop | None
    excerpt: str = ""


@dataclass
class Tally:
    """What is kept of any number of verdicts."""

    count: int = 0
    stuck: int = 0
    examples: list[Verdict] = field(default_factory=list)

    def add(self, verdict: Verdict) -> None:
        self.count += 1
        if verdict.loop:
            self.stuck += 1
            if len(self.examples) < EXAMPLES:
                self.examples.append(verdict)

    @property
    def rate(self) -> float:
        return self.stuck / self.count

    @property
    def interval(self) -> Interval:
        return wilson(self.rate, self.count)


def scan(data: Sequence[Source], progress: Progress = SILENT, **reading: Any) -> Iterator[Verdict]:
    """Yields a verdict on each answer as it is read. `reading` is as for `train`."""
    answers = Answers(data, Reading.from_keywords(reading), progress)
    detector = LoopDetector()
    loop = None
    length = 0
    excerpt = ""
    for label, text, ends in answers:
        if not loop:
            loop = detector.feed(text)
            read = text[: loop.found_at - length] if loop else text
            excerpt = (excerpt + read)[-EXCERPT:]
            length += len(text)
        if ends:
            yield Verdict(label, loop, excerpt if loop else "")
            detector = LoopDetector()
            loop = None
            length = 0
            excerpt = ""
    if not answers.count:
        raise InputError(
            f"{', '.join(map(name_of, data))}: found no answers. If they are in a field, name it "
            f"with {spelled('text_column')}."
        )
