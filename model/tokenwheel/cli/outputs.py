"""Checks and writes the files that flags such as --report and --csv ask for."""

from collections.abc import Callable
from pathlib import Path

from tokenwheel.atomic import write_whole
from tokenwheel.errors import InputError
from tokenwheel.store.outputs import HTML, check_output
from tokenwheel.views.meter import Meter


def writer(
    path: Path | None, *others: object, suffixes: tuple[str, ...] = HTML
) -> Callable[[Callable[[], str]], None]:
    """Checks an output path before the work begins, and returns a function that writes the file.

    `others` are the command's other files, which must not be overwritten. If `path` is None, the
    returned function does nothing.
    """
    if path is not None:
        if path.suffix.lower() in (".pdf", ".xlsx", ".docx"):
            raise InputError(
                f"{path}: a report is HTML, and a table is CSV. Name a .html or .csv file."
            )
        check_output(path, *others, suffixes=suffixes)

    def write(content: Callable[[], str]) -> None:
        if path is not None:
            write_whole(path, content())
            Meter().notice(f"Wrote {path}.")

    return write
