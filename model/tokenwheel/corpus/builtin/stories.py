"""The `stories` corpus, which `storyteller` wrote. See docs/reference/storyteller.md."""

import gzip
from pathlib import Path

from tokenwheel.corpus.editing import END_OF_TEXT

FILE = Path(__file__).with_name("stories.txt.gz")
LONGEST_STORY = 2_000  # characters


def text(characters: int = -1) -> str:
    with gzip.open(FILE, "rt", encoding="utf-8") as file:
        return file.read(characters)


def first(count: int) -> list[str]:
    return text(count * LONGEST_STORY).split(f"{END_OF_TEXT}\n")[:count]
