"""Validates arguments that several public functions have in common."""

from collections.abc import Sequence

from tokenwheel.errors import InputError, require_unicode
from tokenwheel.settings import listed


def checked_stops(stop: str | Sequence[str] | None) -> list[str]:
    stops = [require_unicode(text, "stop") for text in listed(stop)]
    if "" in stops:
        raise InputError("A stop string is empty. Give it some text, or drop it.")
    return stops
