"""Turns the flags that say how files are read, such as --lines, into keyword arguments."""

from typing import Any

from tokenwheel.cli.options import typed
from tokenwheel.corpus.reading import Reading
from tokenwheel.settings import Flag

WITH_LINE_ENDS = "template", "separator"  # --remove is a regex, which understands \n itself.


def reading_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    r"""Returns the file-reading flags that the user gave, with a typed \n turned into a newline."""
    given = {name: flags.get(name) for name in Reading.marked_with(Flag)}
    return {
        name: typed(value) if name in WITH_LINE_ENDS else value
        for name, value in given.items()
        if value not in (None, [], ())
    }
