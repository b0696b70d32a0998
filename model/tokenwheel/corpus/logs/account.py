"""Counts the answers in a log that were checked, left out or repaired."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tokenwheel.corpus.notices import NAMED, first_few
from tokenwheel.progress import counted

MAX_REASONS = 20  # a reason may name a line, so without a limit each file could add one


@dataclass
class Note:
    """A count of the files, records or answers that were left out or repaired for one reason."""

    unit: str
    reason: str
    count: int = 0
    places: list[str] = field(default_factory=list)  # the first few


@dataclass
class Account:
    judged: Counter[str] = field(default_factory=Counter)  # answers, by their shape or field
    files: dict[str, dict[str, None]] = field(default_factory=dict)  # the files of each shape
    left_out: list[Note] = field(default_factory=list)
    mended: list[Note] = field(default_factory=list)

    def judge(self, shape: str, file: str) -> None:
        self.judged[shape] += 1
        self.files.setdefault(shape, {})[file] = None

    def leave_out(self, unit: str, reason: str, place: object, count: int = 1) -> None:
        _add(self.left_out, unit, reason, str(place), count)

    def mend(self, reason: str, place: str) -> None:
        _add(self.mended, "answer", reason, place, 1)

    def total(self) -> int:
        return self.judged.total() + sum(note.count for note in self.left_out)

    def sentences(self, shown: Callable[[str], str] = str) -> Iterator[str]:
        """Yields sentences that say what was checked, left out or repaired in a log.

        `shown` formats each file path for display.
        """
        for shape, count in self.judged.items():
            files = first_few(list(map(shown, self.files[shape])))
            yield f"Judged {counted(count, 'text')} from {shape} ({files})."
        for verb, notes in (("Left out", self.left_out), ("Mended", self.mended)):
            for note in notes:
                places = "; ".join(map(shown, note.places))
                more = "; …" if len(note.places) == NAMED < note.count else ""
                yield f"{verb} {counted(note.count, note.unit)} ({places}{more}): {note.reason}"


def _add(notes: list[Note], unit: str, reason: str, place: str, count: int) -> None:
    if unit == "file" and len(notes) >= MAX_REASONS:
        reason = "name one of them alone to see why."
    note = next((each for each in notes if (each.unit, each.reason) == (unit, reason)), None)
    if note is None:
        note = Note(unit, reason)
        notes.append(note)
    note.count += count
    if len(note.places) < NAMED and place not in note.places:
        note.places.append(place)
