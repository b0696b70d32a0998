"""Text ↔ ids. We learn a byte-level BPE; any `tokenizer.json` can be used."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import tiktoken
import tokenizers
from numpy.typing import NDArray

from tokenwheel.corpus.editing import END, END_OF_TEXT
from tokenwheel.errors import require_unicode

BYTE_PIECES = 257  # every byte, and end-of-text
GPT2_SPLIT = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
LONGEST_PIECE = 32  # bytes; otherwise a row of dashes uses up the vocabulary
MIN_OCCURRENCES = 10  # of a piece; the tokenizer is shared, so it must not spell out rare words
LONG_RUN = re.compile(r"\S{256}|\s{256}")  # learning takes quadratic time on longer ones
THREE_DIGITS = re.compile(r"\d{3}(?=\d)")  # so no piece is a phone or account number
SLICE = 16_384  # characters encoded at once: tiktoken panics on much longer runs
UP_TO_LAST_WORD_END = re.compile(r".*\S(?=[ \n])", re.DOTALL)
BYTE_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")


def _byte_alphabet() -> dict[str, int]:
    """Byte-level BPE writes visible bytes as themselves, and the rest from U+0100 on."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = sorted(set(range(256)) - set(visible))
    return {chr(byte): byte for byte in visible} | {chr(256 + n): b for n, b in enumerate(others)}


def slices(text: str) -> Iterator[str]:
    """Cuts at word ends, where no piece spans the cut."""
    start = 0
    while len(text) - start > SLICE:
        words = UP_TO_LAST_WORD_END.match(text, start, start + SLICE)
        end = words.end() if words else start + SLICE
        yield text[start:end]
        start = end
    yield text[start:]


def _parts_to_learn_from(texts: Iterable[str]) -> Iterator[str]:
    """Cuts long runs and long numbers. No piece is learnt across a cut."""
    for text in texts:
        for pattern in (THREE_DIGITS, LONG_RUN):
            text = pattern.sub(r"\g<0>" + END, text)
        yield from text.split(END)


class Tokenizer:
    def __init__(self, definition: str, end_token: str = END_OF_TEXT) -> None:
        self.definition = definition  # tokenizer.json
        self.end_token = end_token
        self._general = tokenizers.Tokenizer.from_str(definition)
        self._general.encode_special_tokens = True  # a special token that is typed stays text
        self._general.no_truncation()
        self._general.no_padding()
        self.vocabulary: dict[str, int] = self._general.get_vocab()
        self.end_of_text = self.vocabulary[end_token]
        self._parts: dict[str, Any] = json.loads(definition)

    @classmethod
    def learn(cls, texts: Iterable[str], pieces: int) -> "Tokenizer":
        learner = tokenizers.Tokenizer(tokenizers.models.BPE())
        learner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        learner.decoder = tokenizers.decoders.ByteLevel()
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=pieces - 1,
            min_frequency=MIN_OCCURRENCES,
            max_token_length=LONGEST_PIECE,
            initial_alphabet=sorted(_byte_alphabet()),
            show_progress=False,
        )
        learner.train_from_iterator(_parts_to_learn_from(texts), trainer)
        learner.add_special_tokens([END_OF_TEXT])
        return cls(learner.to_str())

    def obeying_special_tokens(self) -> "Tokenizer":
        """Returns a tokenizer for what a chat template wrote: a special token there is not text."""
        added = [token | {"special": False} for token in self._parts["added_tokens"]]
        return Tokenizer(json.dumps(self._parts | {"added_tokens": added}), self.end_token)

    @cached_property
    def pieces(self) -> list[bytes]:
        """Each id's bytes, which may be part of a character. End-of-text has none."""
        pieces = [b""] * (max(self.vocabulary.values()) + 1)
        added = {token["id"] for token in self._parts["added_tokens"]}
        byte_level = "ByteLevel" in json.dumps(self._parts["decoder"])
        alphabet = _byte_alphabet()
        anchor = self.encode("a")[-1:]
        before = self._general.decode(anchor, skip_special_tokens=False)
        for token, id_ in self.vocabulary.items():
            if id_ == self.end_of_text:
                continue
            if byte_level and id_ in added:
                pieces[id_] = token.encode()
            elif byte_level and set(token) <= alphabet.keys():
                pieces[id_] = bytes(alphabet[letter] for letter in token)
            elif byte := BYTE_FALLBACK.fullmatch(token):
                pieces[id_] = bytes.fromhex(byte[1])
            else:  # SentencePiece drops the space of a text's first piece, so put one before it
                both = self._general.decode([*anchor, id_], skip_special_tokens=False)
                pieces[id_] = both.removeprefix(before).encode()
        return pieces

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        """The pairs that BPE joins, in order."""
        merges = self._parts["model"].get("merges", [])
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in merges)
        return [(left, right) for left, right in pairs]

    @cached_property
    def splits_like_gpt2(self) -> bool:
        split = self._parts["pre_tokenizer"] or {}
        return (
            self._parts["model"].get("type", "BPE") == "BPE"
            and self._parts["normalizer"] is None
            and split.get("type") == "ByteLevel"
            and split.get("use_regex", True)
            and not split.get("add_prefix_space")
            and all(token["special"] for token in self._parts["added_tokens"])
        )

    @cached_property
    def _fast(self) -> tiktoken.Encoding | None:
        """Several times faster, and the same ids wherever ids are in the order of the merges."""
        if not self.splits_like_gpt2:
            return None
        alphabet = _byte_alphabet()
        joined = [left + right for left, right in self.merges]
        ids = [self.vocabulary[token] for token in joined]
        if ids != sorted(set(ids)) or not alphabet.keys() <= self.vocabulary.keys():
            return None
        ranks = {
            bytes(alphabet[letter] for letter in token): self.vocabulary[token]
            for token in [*alphabet, *joined]
        }
        ends = {END: self.end_of_text}
        return tiktoken.Encoding(
            "own", pat_str=GPT2_SPLIT, mergeable_ranks=ranks, special_tokens=ends
        )

    def encode(self, text: str) -> list[int]:
        ids: list[int] = []
        for part in slices(require_unicode(text, "The text")):
            if self._fast:
                ids += self._fast.encode_ordinary(part)
            else:
                ids += self._general.encode(part, add_special_tokens=False).ids
        return ids

    def encode_documents(self, text: str) -> NDArray[np.uint32]:
        """As `encode`, but each END becomes end-of-text."""
        if self._fast:
            encode = self._fast.encode_to_numpy
            return np.concatenate([encode(part, allowed_special="all") for part in slices(text)])
        ids = [id_ for part in text.split(END) for id_ in (*self.encode(part), self.end_of_text)]
        return np.array(ids[:-1], np.uint32)
