"""The callbacks through which long-running work reports progress, and helpers for its messages."""

from pathlib import PurePath


class Progress:
    """Receives reports from long-running work. Each method does nothing unless you override it."""

    def notice(self, text: str) -> None:
        """Is called with a one-line message that the user should see."""

    def advance(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        """Is called when `task` has reached `done` of `total`, which is None if it is not known."""

    def sample(self, text: str) -> None:
        """Is called during training with a text that the model has just generated."""


SILENT = Progress()


class Recorder(Progress):
    """Forwards progress to `listener`, and keeps the notices. A repeated notice is dropped."""

    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.notices: list[str] = []

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self.listener.notice(text)

    def advance(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        self.listener.advance(task, done, total, detail)

    def sample(self, text: str) -> None:
        self.listener.sample(text)


def counted(number: int, noun: str) -> str:
    """Returns the number with its noun, such as "1 text" or "2,000 texts"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_in_words(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return counted(round(size), "byte")


def without_folder(name: str) -> str:
    """Returns the last part of an absolute path, for a report. Any other name is unchanged."""
    path = PurePath(name)
    return path.name if path.is_absolute() and path.name else name
