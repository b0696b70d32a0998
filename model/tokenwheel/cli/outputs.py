"""Files that a command was asked to write."""

from collections.abc import Callable
from pathlib import Path

from tokenwheel.atomic import write_whole
from tokenwheel.errors import InputError
from tokenwheel.store.outputs import check_output


def writer(path: Path | None, *others: object) -> Callable[[Callable[[], str]], None]:
    """Checks `path` now, as check_output does. Returns what writes it, if it was asked for."""
    if path is not None:
        if path.suffix.lower() in (".pdf", ".xlsx", ".docx"):
            raise InputError(
                f"{path}: a report is HTML and a table CSV. Name a .html or .csv file."
            )
        check_output(path, *others)

    def write(content: Callable[[], str]) -> None:
        from tokenwheel.views.meter import Meter

        if path is not None:
            write_whole(path, content())
            Meter().notice(f"Wrote {path}.")

    return write
