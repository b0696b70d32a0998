"""How long work reports on itself without printing."""

from pathlib import Path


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
    """Passes notices on, and keeps them for a report."""

    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.notices: list[str] = []

    def notice(self, text: str) -> None:
        self.notices.append(text)
        self.listener.notice(text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_in_words(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return counted(round(size), "byte")


def without_folder(name: str) -> str:
    """Shortens an absolute path to its last part, so that a report does not say where files lie."""
    path = Path(name)
    return path.name if path.is_absolute() and path.name else name
