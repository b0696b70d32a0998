"""Replaced by backend.py."""

import importlib
from typing import Any


def library_for(shape: Any) -> Any:
    return importlib.import_module("tokenwheel.backend").kernels(shape)


def network_is_changed() -> bool:
    return bool(importlib.import_module("tokenwheel.backend").edited("network/"))
