"""All that decoding and analysis know of a model: ids in, scores out, and its pieces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]


class Batch(NamedTuple):
    """Ids to read. Row r goes to positions starts[r]… of cache slot slots[r]; a start of 0
    forgets what that slot held."""

    ids: Ints  # (rows, time), padded on the right
    counts: Ints  # (rows,) how many ids of each row are real
    starts: Ints
    slots: Ints

    @classmethod
    def of(
        cls, rows: Sequence[Sequence[int]], starts: Sequence[int], slots: Sequence[int]
    ) -> "Batch":
        counts, first, places = np.array([[len(row) for row in rows], starts, slots], np.int64)
        return cls(padded(rows), counts, first, places)


def padded(rows: Sequence[Sequence[int]], padding: int = 0) -> Ints:
    longest = max(map(len, rows))
    return np.array([[*row, *[padding] * (longest - len(row))] for row in rows], np.int64)


class LanguageModel(Protocol):
    @property
    def context(self) -> int:
        """The most tokens that it can read at once."""

    def new_cache(self, slots: int, capacity: int) -> Any:
        """Room for `slots` texts of up to `capacity` tokens."""

    def next_scores(self, batch: Batch, cache: Any) -> Floats:
        """Scores for the piece after each row's last id: (rows, pieces)."""

    def all_scores(self, ids: Ints) -> Floats:
        """ids (rows, time), read from position 0 → scores (rows, time, pieces)."""


class Tokenizer(Protocol):
    @property
    def end_of_text(self) -> int: ...

    @property
    def pieces(self) -> Sequence[bytes]:
        """Each id's bytes. End-of-text has none."""

    def encode(self, text: str) -> list[int]: ...


@dataclass(frozen=True)
class Model:
    """A network with its tokenizer, as `tokenwheel.load` returns it."""

    name: str
    network: LanguageModel = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)
    held_out: Sequence[str] = field(default=(), repr=False)  # documents it never trained on
    parameters: int = 0
    cache_bytes_per_token: int = field(default=0, repr=False)
    # What a SentencePiece-style model expects before every text, such as <s>.
    opening: tuple[int, ...] = field(default=(), repr=False)
    # Ids that end a text besides end-of-text, such as a chat model's end of turn.
    other_endings: frozenset[int] = field(default=frozenset(), repr=False)
    # A user's message → the ids of a chat up to the start of the answer.
    chat_ids: Callable[[str], list[int]] | None = field(default=None, repr=False)

    def prompt_ids(self, prompt: str) -> list[int]:
        """The empty prompt is the start of a document."""
        return [*self.opening, *self.tokenizer.encode(prompt)] or [self.tokenizer.end_of_text]

    @cached_property
    def endings(self) -> frozenset[int]:
        return self.other_endings | {self.tokenizer.end_of_text}

    @cached_property
    def gaps(self) -> list[int]:
        """Ids among the pieces that stand for nothing."""
        empty = (id_ for id_, piece in enumerate(self.tokenizer.pieces) if not piece)
        return [id_ for id_ in empty if id_ not in self.endings]

    def text_of(self, ids: Sequence[int]) -> str:
        return b"".join(self.tokenizer.pieces[id_] for id_ in ids).decode(errors="replace")
