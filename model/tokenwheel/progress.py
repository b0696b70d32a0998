"""How long work reports on itself without printing."""

from collections.abc import Collection
from pathlib import PurePath


class Progress:
    """Ignores everything. Override the methods that you want to hear from."""

    def notice(self, text: str) -> None:
        """One line that the user should know."""

    def advance(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        """`task` has reached `done` of `total`, which is None where it is not known."""

    def sample(self, text: str) -> None:
        """What a model in training writes just now."""


SILENT = Progress()


class Recorder(Progress):
    """Passes each notice on once, and keeps it for a report."""

    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.notices: list[str] = []

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self.listener.notice(text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_in_words(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return counted(round(size), "byte")


def without_folder(name: str, files: Collection[str] = ()) -> str:
    """Cuts an absolute path, or one of `files`, to its last part. Any other name stays.

    A report is made to be passed on, so it does not say where files lie. Only as many folders stay
    as tell this file from the other `files`.
    """
    path = PurePath(name)
    if not (path.is_absolute() or name in files):
        return name
    others = {PurePath(file).parts for file in files} - {path.parts}
    kept = 1
    while any(other[-kept:] == path.parts[-kept:] for other in others):
        kept += 1
    return str(PurePath(*path.parts[-kept:])) if kept < len(path.parts) else name
