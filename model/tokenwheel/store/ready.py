"""Finds `storyteller`, the model that comes with the package, and the user's models in runs/.

docs/reference/storyteller.md says how `storyteller` was made.
"""

import dataclasses
import difflib
import functools
import os
from pathlib import Path

from tokenwheel.protocol import Model
from tokenwheel.store import layout

NAME = "storyteller"
FOLDER = Path(__file__).with_name(NAME)
REFERENCE_STORIES = 200
RUNS = "runs"  # where `train` saves models
LISTED_MODELS = 10


def folder_of(model: str | os.PathLike[str]) -> Path:
    """Returns a model's folder. A user's own model named `storyteller` hides the packaged one."""
    if os.fspath(model) == NAME and not Path(NAME, layout.CONFIG).exists():
        return FOLDER
    return Path(model)


def models_here(near: str = "") -> str:
    """Returns a sentence that lists the local models, with names most similar to `near` first."""
    found = sorted(str(path.parent) for path in Path(RUNS).glob(f"*/{layout.MANIFEST}"))
    found.sort(key=lambda name: -difflib.SequenceMatcher(None, near, name).ratio())
    listed = f"Models here: {', '.join([*found[:LISTED_MODELS], NAME])}."
    return listed if found else f"{listed} Train your own with `tokenwheel train`."


def with_stories(model: Model) -> Model:
    """Gives the packaged model a validation text and a word list, both from the `stories` corpus.

    The package has none of the model's real training text, so stories that the model generated are
    used instead.
    """
    from tokenwheel.corpus.builtin import stories

    return dataclasses.replace(
        model,
        name=NAME,
        held_out=stories.first(REFERENCE_STORIES),
        held_out_kind="own",
        read_seen=None,
        has_word=_has_word,
    )


def _has_word(word: str) -> bool:
    return word.casefold().removesuffix("'s") in _words()


@functools.cache
def _words() -> frozenset[str]:
    from tokenwheel.corpus.builtin import stories
    from tokenwheel.tokens.seen import WORD

    return frozenset(WORD.findall(stories.text().casefold()))
