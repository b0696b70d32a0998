"""Checks that several public functions share."""

import os
from collections.abc import Sequence
from typing import Any

from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError, require_unicode


def listed(value: Any) -> list[Any]:
    """One value, several, or none."""
    if value is None:
        return []
    is_one = isinstance(value, str | os.PathLike | Sampling) or callable(value)
    return [value] if is_one else list(value)


def checked_stops(stop: str | Sequence[str] | None) -> list[str]:
    stops = [require_unicode(text, "stop") for text in listed(stop)]
    if "" in stops:
        raise InputError("A stop string is empty. Give it some text, or drop it.")
    return stops
