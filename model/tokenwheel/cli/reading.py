"""The reading flags of a command, as the library's keyword arguments."""

from typing import Any

from tokenwheel.cli.options import typed
from tokenwheel.corpus.reading import Reading
from tokenwheel.settings import Flag

WITH_LINE_ENDS = "template", "separator"  # a pattern reads its own \n


def reading_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    r"""Picks out the reading flags that were given. A typed \n becomes a line end."""
    given = {name: flags.get(name) for name in Reading.marked_with(Flag)}
    return {
        name: typed(value) if name in WITH_LINE_ENDS else value
        for name, value in given.items()
        if value not in (None, [], ())
    }
