"""Checks the answers in a log for loops, and counts the results."""

from dataclasses import dataclass, field

from tokenwheel.corpus.logs.log import Entry
from tokenwheel.measures.continuations import from_log
from tokenwheel.measures.excerpts import Excerpt, excerpt_of
from tokenwheel.measures.intervals import Interval, wilson
from tokenwheel.measures.loops import Loop
from tokenwheel.measures.stuck import Part, first_loop

EXAMPLES = 200  # how many loops a Tally keeps as examples


@dataclass(frozen=True)
class Verdict:
    """Whether one answer in a log is stuck, and if so where."""

    file: str
    id: str | int
    turn: int  # The answer's number within its record.
    length: int  # Characters of the thinking, the text and the arguments together.
    part: Part | None = None
    loop: Loop | None = None
    excerpt: Excerpt | None = None  # An excerpt of the part that is stuck.
    later_length: int = 0  # Characters of the parts that were written after it.

    def continues(self, earlier: "Verdict") -> bool:
        """Returns whether both answers are part of one loop that spans several turns of a chat."""
        if not (self.loop and earlier.loop and self.part == earlier.part == "turns"):
            return False
        # The two may report the cycle from different turns, so the order is ignored.
        return self.file == earlier.file and sorted(self.loop.phrase) == sorted(earlier.loop.phrase)


@dataclass
class Tally:
    count: int = 0
    stuck: int = 0
    continued: int = 0  # stuck turns that continue a loop that was already counted
    examples: list[Verdict] = field(default_factory=list)
    last: Verdict | None = None

    def add(self, verdict: Verdict) -> bool:
        """Adds one answer to the counts, and returns whether a new loop begins in that answer."""
        continues = self.last is not None and verdict.continues(self.last)
        is_new = verdict.loop is not None and not continues
        self.last = verdict
        self.count += 1
        self.stuck += verdict.loop is not None
        self.continued += continues
        if is_new and len(self.examples) < EXAMPLES:
            self.examples.append(verdict)
        return is_new

    @property
    def rate(self) -> float:
        return self.stuck / self.count

    @property
    def interval(self) -> Interval:
        return wilson(self.rate, self.count)


def judge(entry: Entry) -> list[Verdict]:
    verdicts: list[Verdict] = []
    for turn, answer in entry.answers.items():
        text = from_log(answer)
        length = sum(map(len, [text.thinking, text.text, *text.calls]))
        answer_facts = entry.file, entry.id, turn, length
        if found := first_loop(text):
            part, written, loop, later_length = found
            excerpt = excerpt_of(written, loop)
            verdicts.append(Verdict(*answer_facts, part, loop, excerpt, later_length))
        else:
            verdicts.append(Verdict(*answer_facts))
    return verdicts
