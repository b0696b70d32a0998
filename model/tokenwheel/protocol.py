"""All that decoding and measuring know of a model: ids in, scores out, and its pieces."""

import codecs
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tokenwheel.errors import InputError, spelled

Messages = list[dict[str, str]]  # each with its role and content
Prompt = str | Iterable[int]
HeadPlace = tuple[int, int]  # a layer and one of its heads, both counted from 0
Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]


class InferenceBatch(NamedTuple):
    """The ids for one call of a network, and where in its key/value cache they go.

    Row r goes into slot slots[r], from position starts[r] on. A start of 0 empties the slot first.
    """

    ids: Ints  # (rows, time), padded on the right
    counts: Ints  # (rows,) how many ids of each row are real
    starts: Ints
    slots: Ints

    @classmethod
    def of(
        cls, rows: Sequence[Sequence[int]], starts: Sequence[int], slots: Sequence[int]
    ) -> "InferenceBatch":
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

    def next_scores(self, batch: InferenceBatch, cache: Any) -> Floats:
        """Scores for the piece after each row's last id: (rows, pieces)."""

    def copy_slots(self, cache: Any, sources: Sequence[int], targets: Sequence[int]) -> None:
        """Makes each target slot hold what its source holds. No target is also a source."""

    def all_scores(self, ids: Ints) -> Floats:
        """ids (rows, time), read from position 0 → scores (rows, time, pieces)."""


@runtime_checkable
class HasHeads(Protocol):
    """A network whose attention heads can be switched off."""

    def all_heads(self) -> list[HeadPlace]:
        """It is empty for a kind of network whose heads cannot be found."""

    def without_heads(self, heads: Sequence[HeadPlace]) -> LanguageModel:
        """A copy in which these heads add nothing. This network stays as it is."""


class Tokenizer(Protocol):
    @property
    def end_of_text(self) -> int: ...

    @property
    def pieces(self) -> Sequence[bytes]:
        """Each id's bytes. End-of-text has none."""

    def encode(self, text: str) -> list[int]: ...


class Seen(Protocol):
    """What a folder remembers of its training text."""

    def recited(self, text: str) -> list[tuple[int, int]]: ...

    def is_document(self, text: str) -> bool: ...

    def has_word(self, word: str) -> bool: ...


NO_RECORD = "has no record of its training text, which `train` keeps in NAME.private beside it"


@dataclass(frozen=True)
class Model:
    """A network with its tokenizer, as `tokenwheel.load` returns it."""

    name: str
    network: LanguageModel = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)
    held_out: Sequence[str] = field(default=(), repr=False)  # documents it never trained on
    model_written: bool = field(default=False, repr=False)  # `held_out`, and so not people's text
    # Whether `held_out` is the user's text, a built-in corpus, or the model's own writing.
    held_out_kind: Literal["private", "built-in", "own"] = field(default="private", repr=False)
    unfinished: bool = field(default=False, repr=False)  # its training run can still be resumed
    parameters: int = 0
    cache_bytes_per_token: int = field(default=0, repr=False)
    # What a SentencePiece-style model expects at the start of every window, such as <s>.
    opening: tuple[int, ...] = field(default=(), repr=False)
    # Trained on short documents: a prompt is then the start of one, and follows end-of-text.
    short_documents: bool = field(default=False, repr=False)
    # Ids that end a text besides end-of-text, such as a chat model's end of turn.
    other_endings: frozenset[int] = field(default=frozenset(), repr=False)
    # A conversation → its ids, up to the start of the answer. None without a chat template.
    chat_ids: Callable[[Messages], list[int]] | None = field(default=None, repr=False)
    special_tokens: tuple[str, ...] = field(default=(), repr=False)  # that template's
    read_seen: Callable[[], Seen | None] | None = field(default=None, repr=False)  # for our folders
    has_word: Callable[[str], bool] | None = field(default=None, repr=False)  # in place of `seen`'s
    heads_off: tuple[str, ...] = ()  # each as LAYER.HEAD

    @property
    def label(self) -> str:
        """Its name in a result, which must tell it from the same model with all its heads."""
        return f"{self.name} without {','.join(self.heads_off)}" if self.heads_off else self.name

    @cached_property
    def seen(self) -> Seen | None:
        return self.read_seen() if self.read_seen else None

    @property
    def has_private_text(self) -> bool:
        return bool(self.held_out) and self.held_out_kind == "private"

    @property
    def unfinished_notice(self) -> str:
        return (
            f"{self.name} is unfinished: its training was stopped early, or is still running. "
            f"If it was stopped, train with {spelled('resume', True)} {spelled('out', self.name)}."
        )

    def encode(self, text: str) -> list[int]:
        """The ids that the model reads for this text, with any that it expects before a text."""
        return [*self.document_opening, *self.tokenizer.encode(text)]

    def decode(self, ids: Iterable[int]) -> str:
        """The text of these ids. End-of-text has none, and part of a character is U+FFFD."""
        ids = self.checked(ids)
        opening = self.opening_length(ids)
        text = self.bytes_of(ids[opening:]).decode(errors="replace")
        adds_space = self.text_of(self.tokenizer.encode("a")) == " a" if opening else False
        return text.removeprefix(" ") if adds_space else text

    def scores(self, prompt: Prompt) -> Floats:
        """The score (logit) of each piece that could come next, by its id."""
        window = self.last_window(self.prompt_ids(prompt), self.network.context)
        cache = self.network.new_cache(1, len(window))
        scores = self.network.next_scores(InferenceBatch.of([window], [0], [0]), cache)
        return self.without_gaps(scores.ravel())

    def prompt_ids(self, prompt: Prompt) -> list[int]:
        """The ids to read for a text or a list of ids. An empty one starts a document."""
        ids = self.encode(prompt) if isinstance(prompt, str) else self.checked(prompt)
        return ids or list(self.opening) or [self.tokenizer.end_of_text]

    def checked(self, ids: Iterable[int]) -> list[int]:
        """A user's ids as a list, if each is one of this model's."""
        try:
            if isinstance(ids, bytes):
                raise TypeError
            whole = [operator.index(id_) for id_ in ids]
        except TypeError:
            raise InputError(
                f"This {type(ids).__name__} is not a text's ids. "
                "Give one string, or one list of whole numbers."
            ) from None
        count = len(self.tokenizer.pieces)
        if unknown := [id_ for id_ in whole if not 0 <= id_ < count]:
            raise InputError(
                f"This model has no piece {unknown[0]}. Ids run from 0 to {count - 1}."
            )
        return whole

    def encode_in_passing(self, text: str) -> list[int]:
        """The ids of this text in the middle of another. Alone, SentencePiece would add a space."""
        alone = self.tokenizer.encode(text)
        if self.bytes_of(alone) == text.encode():
            return alone
        head = self.tokenizer.encode("\n")
        whole = self.tokenizer.encode("\n" + text)
        return whole[len(head) :] if whole[: len(head)] == head else alone

    def opening_length(self, ids: Sequence[int]) -> int:
        """How many of the first ids every window of this text must keep."""
        return len(self.opening) if tuple(ids[: len(self.opening)]) == self.opening else 0

    def last_window(self, ids: Sequence[int], size: int) -> list[int]:
        """The last `size` ids, with the opening kept in front."""
        opening = self.opening_length(ids)
        return [*ids[:opening], *ids[opening + max(0, len(ids) - size) :]]

    def without_gaps(self, scores: Floats) -> Floats:
        """Rules out ids that have no piece: some models have more score rows than pieces."""
        if self.gaps or scores.shape[-1] > len(self.tokenizer.pieces):
            scores[..., len(self.tokenizer.pieces) :] = -np.inf
            scores[..., [id_ for id_ in self.gaps if id_ < scores.shape[-1]]] = -np.inf
        return scores

    @property
    def document_opening(self) -> tuple[int, ...]:
        """The ids that go before a prompt."""
        return (self.tokenizer.end_of_text,) if self.short_documents else self.opening

    @cached_property
    def endings(self) -> frozenset[int]:
        """The ids that end a text."""
        return self.other_endings | {self.tokenizer.end_of_text}

    @cached_property
    def special_ids(self) -> frozenset[int]:
        """The ids that mark where a text or a turn begins or ends."""
        spellings = {token.encode() for token in self.special_tokens}
        spelled = (id_ for id_, piece in enumerate(self.tokenizer.pieces) if piece in spellings)
        return self.endings.union(self.opening, spelled)

    @cached_property
    def gaps(self) -> list[int]:
        """The ids that have no piece, and so may never be drawn."""
        empty = (id_ for id_, piece in enumerate(self.tokenizer.pieces) if not piece)
        return [id_ for id_ in empty if id_ not in self.endings]

    def bytes_of(self, ids: Iterable[int]) -> bytes:
        return b"".join(self.tokenizer.pieces[id_] for id_ in ids)

    def text_of(self, ids: Iterable[int]) -> str:
        """The text of these ids, less any character that the last one leaves unfinished."""
        return codecs.utf_8_decode(self.bytes_of(ids), "replace", False)[0]
