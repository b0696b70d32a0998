"""Checks that several public functions share."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from tokenwheel.decoding.rules import Sampling

if TYPE_CHECKING:
    pass


def listed(value: Any) -> list[Any]:
    """One value, several, or none."""
    if value is None:
        return []
    return (
        [value]
        if isinstance(value, str | os.PathLike | Sampling) or callable(value)
        else list(value)
    )
