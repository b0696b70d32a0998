"""Replaced by backend.py."""

import importlib


def unedited(name: str) -> bool:
    return not importlib.import_module("tokenwheel.backend").edited(name)
