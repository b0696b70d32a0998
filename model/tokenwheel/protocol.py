"""The interfaces through which decoding and measuring use a network and its tokenizer."""

import codecs
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tokenwheel.errors import InputError, spelled

Messages = list[dict[str, str]]  # a conversation; each message has a role and content
Prompt = str | Iterable[int]
HeadPlace = tuple[int, int]  # a layer's index and a head's index within it, both from 0
Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]


class InferenceBatch(NamedTuple):
    """The token ids for one forward pass, and where they go in the key/value cache.

    The cache has one slot for each sequence. Row r is written to slot `slots[r]`, from position
    `starts[r]` on. A start of 0 empties the slot first.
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
    """A network that maps token ids to the logits of the next token."""

    @property
    def context(self) -> int:
        """The largest number of tokens that the network can read at once."""

    def new_cache(self, slots: int, capacity: int) -> Any:
        """Returns an empty key/value cache for `slots` sequences of up to `capacity` tokens."""

    def next_scores(self, batch: InferenceBatch, cache: Any) -> Floats:
        """Adds the batch to the cache, and returns the next token's logits: (rows, vocabulary)."""

    def copy_slots(self, cache: Any, sources: Sequence[int], targets: Sequence[int]) -> None:
        """Copies each source slot of the cache to its target. No slot is in both lists."""

    def all_scores(self, ids: Ints) -> Floats:
        """Returns the next-token logits at every position.

        `ids` has the shape (rows, time), and the result has the shape (rows, time, vocabulary).
        """


@runtime_checkable
class HasHeads(Protocol):
    """A network whose attention heads can be switched off."""

    def all_heads(self) -> list[HeadPlace]:
        """Returns every head, or an empty list if this architecture's heads cannot be located."""

    def without_heads(self, heads: Sequence[HeadPlace]) -> LanguageModel:
        """Returns a copy of the network in which the output of these heads is zero."""


class Tokenizer(Protocol):
    @property
    def end_of_text(self) -> int: ...

    @property
    def pieces(self) -> Sequence[bytes]:
        """The bytes of each token, indexed by id. They are empty for end-of-text."""

    def encode(self, text: str) -> list[int]: ...


class Seen(Protocol):
    """A record of a model's training text, which can tell whether a text occurs in it."""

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
    model_written: bool = field(default=False, repr=False)  # whether a model wrote `held_out`
    # Whether `held_out` is the user's text, a built-in corpus, or the model's own writing.
    held_out_kind: Literal["private", "built-in", "own"] = field(default="private", repr=False)
    unfinished: bool = field(default=False, repr=False)  # its training run can still be resumed
    parameters: int = 0
    cache_bytes_per_token: int = field(default=0, repr=False)
    # The ids that the model expects at the start of every context window, such as BOS.
    opening: tuple[int, ...] = field(default=(), repr=False)
    # If it was trained on short documents, a prompt starts a document, and so follows end-of-text.
    short_documents: bool = field(default=False, repr=False)
    # Ids that end a text besides end-of-text, such as a chat model's end of turn.
    other_endings: frozenset[int] = field(default=frozenset(), repr=False)
    # Applies the chat template, and returns the ids up to the answer. None if there is no template.
    chat_ids: Callable[[Messages], list[int]] | None = field(default=None, repr=False)
    special_tokens: tuple[str, ...] = field(default=(), repr=False)  # those of the chat template
    # Loads the record of the training text. Only a model that `train` made has one.
    read_seen: Callable[[], Seen | None] | None = field(default=None, repr=False)
    # Says whether the training text has a word, for a model that has no such record.
    has_word: Callable[[str], bool] | None = field(default=None, repr=False)
    heads_off: tuple[str, ...] = ()  # the heads that are switched off, each as LAYER.HEAD

    @property
    def label(self) -> str:
        """The name to show in results: the model's name, and any attention heads switched off."""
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
        """Returns the token ids of a text, with a start token in front if the model expects one."""
        return [*self.document_opening, *self.tokenizer.encode(text)]

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of these ids, without end-of-text. Invalid UTF-8 becomes U+FFFD."""
        ids = self.checked(ids)
        opening = self.opening_length(ids)
        text = self.bytes_of(ids[opening:]).decode(errors="replace")
        # A SentencePiece tokenizer puts a space before the text, which decoding must remove.
        adds_space = self.text_of(self.tokenizer.encode("a")) == " a" if opening else False
        return text.removeprefix(" ") if adds_space else text

    def scores(self, prompt: Prompt) -> Floats:
        """Returns the score (logit) of each token that could come next, indexed by id."""
        window = self.last_window(self.prompt_ids(prompt), self.network.context)
        cache = self.network.new_cache(1, len(window))
        scores = self.network.next_scores(InferenceBatch.of([window], [0], [0]), cache)
        return self.mask_unused_ids(scores.ravel())

    def prompt_ids(self, prompt: Prompt) -> list[int]:
        """Returns the ids of a prompt. An empty prompt becomes the token that starts a document."""
        ids = self.encode(prompt) if isinstance(prompt, str) else self.checked(prompt)
        return ids or list(self.opening) or [self.tokenizer.end_of_text]

    def checked(self, ids: Iterable[int]) -> list[int]:
        """Returns the ids as a list. Raises InputError unless all are in the vocabulary."""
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

    def encode_continuation(self, text: str) -> list[int]:
        """Returns the ids of a text that continues another, without SentencePiece's added space."""
        alone = self.tokenizer.encode(text)
        if self.bytes_of(alone) == text.encode():
            return alone
        head = self.tokenizer.encode("\n")
        whole = self.tokenizer.encode("\n" + text)
        return whole[len(head) :] if whole[: len(head)] == head else alone

    def opening_length(self, ids: Sequence[int]) -> int:
        """Returns how many of the leading ids are the model's start tokens, such as BOS."""
        return len(self.opening) if tuple(ids[: len(self.opening)]) == self.opening else 0

    def last_window(self, ids: Sequence[int], size: int) -> list[int]:
        """Truncates the ids from the left to `size`, but keeps a leading BOS token in front."""
        opening = self.opening_length(ids)
        return [*ids[:opening], *ids[opening + max(0, len(ids) - size) :]]

    def mask_unused_ids(self, logits: Floats) -> Floats:
        """Sets the logits of ids that the tokenizer has no token for to -inf, and returns them."""
        if self.unused_ids or logits.shape[-1] > len(self.tokenizer.pieces):
            logits[..., len(self.tokenizer.pieces) :] = -np.inf
            logits[..., [id_ for id_ in self.unused_ids if id_ < logits.shape[-1]]] = -np.inf
        return logits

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
    def unused_ids(self) -> list[int]:
        """The ids that stand for no text and do not end a text. They must never be sampled."""
        empty = (id_ for id_, piece in enumerate(self.tokenizer.pieces) if not piece)
        return [id_ for id_ in empty if id_ not in self.endings]

    def bytes_of(self, ids: Iterable[int]) -> bytes:
        return b"".join(self.tokenizer.pieces[id_] for id_ in ids)

    def text_of(self, ids: Iterable[int]) -> str:
        """Returns the text of these ids, leaving out an incomplete character at the end."""
        return codecs.utf_8_decode(self.bytes_of(ids), "replace", False)[0]
