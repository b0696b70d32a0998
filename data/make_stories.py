"""Puts a trained `storyteller`, and the corpus `stories` that it writes, into the package.

python data/make_stories.py MODEL SOURCE.txt
"""

import gzip
import itertools
import json
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

import tokenwheel as tw
from tokenwheel.corpus.builtin import stories
from tokenwheel.corpus.editing import END_OF_TEXT
from tokenwheel.store import layout, reading, ready
from tokenwheel.tokens.seen import WORD

CORPUS_BYTES = 2_000_000
SHARED_RUN = 20  # words
SHORTEST_STORY = 250  # characters
BATCH = 4  # stories from each opening
# Greedy text from a model of uniform stories seldom loops, so openings and heat both vary.
OPENING = tw.Sampling(temperature=1.6, min_p=0.002)
OPENING_TOKENS = 4, 7, 10
TEMPERATURES = 0.9, 0.95, 1.0, 1.05


def ship_model(trained: Path) -> None:
    """Copies the model alone, with its weights in float16."""
    ready.FOLDER.mkdir(exist_ok=True)
    for name in (layout.CONFIG, layout.TOKENIZER, layout.TOKENIZER_CONFIG):
        shutil.copyfile(trained / name, ready.FOLDER / name)
    manifest = reading.read_manifest(trained) | {"model_written": True}
    (ready.FOLDER / layout.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    weights = safetensors.numpy.load_file(trained / layout.WEIGHTS)
    halved = {name: weight.astype(np.float16) for name, weight in weights.items()}
    metadata = reading.read_metadata(trained / layout.WEIGHTS)
    (ready.FOLDER / layout.WEIGHTS).write_bytes(safetensors.numpy.save(halved, metadata))


def written_stories(model: tw.Model) -> Iterator[str]:
    """Yields stories that came to their end within the model's context."""
    settings = itertools.cycle(itertools.product(OPENING_TOKENS, TEMPERATURES))
    for seed, (length, temperature) in enumerate(settings):
        sampling = tw.Sampling(temperature=temperature, min_p=0.005)
        (opening,) = tw.generate(model, "", OPENING, seed=seed, max_new_tokens=length)
        room = model.network.context - length - 1
        for sample in tw.generate(
            model, opening.text, sampling, seed=seed, samples=BATCH, max_new_tokens=room
        ):
            if sample.finish_reason == "stop":
                yield (opening.text + sample.text).strip() + "\n"


def runs_of(words: list[str], length: int) -> Iterator[int]:
    return (hash(tuple(words[at : at + length])) for at in range(len(words) - length + 1))


class Source:
    """The training text, which no story may quote."""

    def __init__(self, text: str) -> None:
        self.words = set(WORD.findall(text.casefold()))
        self.runs = set(runs_of(_plain_words(text), SHARED_RUN))

    def is_quoted_by(self, story: str) -> bool:
        return not self.runs.isdisjoint(runs_of(_plain_words(story), SHARED_RUN))

    def has_every_word_of(self, story: str) -> bool:
        return self.words.issuperset(WORD.findall(story.casefold()))


def _plain_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def is_sound(story: str) -> bool:
    """Whether it has a story's length, and says no run of eight words twice."""
    runs = list(runs_of(_plain_words(story), 8))
    fits = SHORTEST_STORY <= len(story) < stories.LONGEST_STORY - len(END_OF_TEXT)
    return fits and story.isascii() and len(runs) == len(set(runs))


def ship_stories(model: tw.Model, source: Source) -> None:
    kept = []
    size = 0
    for story in written_stories(model):
        if is_sound(story) and source.has_every_word_of(story) and not source.is_quoted_by(story):
            kept.append(f"{story}{END_OF_TEXT}\n")
            size += len(kept[-1])
            if size >= CORPUS_BYTES:
                break
    np.random.default_rng(0).shuffle(kept)
    stories.FILE.write_bytes(gzip.compress("".join(kept).encode(), mtime=0))


if __name__ == "__main__":
    trained, source = map(Path, sys.argv[1:])
    ship_model(trained)
    ship_stories(tw.load(trained), Source(source.read_text("utf-8")))
