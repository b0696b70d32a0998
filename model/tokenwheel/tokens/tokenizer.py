"""Converts between text and token ids. It can train a byte-level BPE or load a tokenizer.json."""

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
LONGEST_TOKEN = 32  # bytes; otherwise a row of dashes uses up the vocabulary
MIN_OCCURRENCES = 10  # of a token; a published tokenizer must not reveal rare words
LONG_RUN = re.compile(r"\S{256}|\s{256}")  # learning takes quadratic time on longer ones
THREE_DIGITS = re.compile(r"\d{3}(?=\d)")  # so that no token is a phone or account number
SLICE = 16_384  # characters encoded at once: tiktoken panics on much longer runs
UP_TO_LAST_WORD_END = re.compile(r".*\S(?=[ \n])", re.DOTALL)
BYTE_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")


def _byte_alphabet() -> dict[str, int]:
    """Returns the map from the characters in a byte-level BPE's vocabulary to their bytes.

    As in GPT-2, a printable byte is written as itself, and the others as characters from U+0100 on.
    """
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = sorted(set(range(256)) - set(visible))
    return {chr(byte): byte for byte in visible} | {chr(256 + n): b for n, b in enumerate(others)}


def slices(text: str) -> Iterator[str]:
    """Yields the text in slices of at most SLICE characters, cut between words where possible."""
    start = 0
    while len(text) - start > SLICE:
        words = UP_TO_LAST_WORD_END.match(text, start, start + SLICE)
        end = words.end() if words else start + SLICE
        yield text[start:end]
        start = end
    yield text[start:]


def _parts_to_learn_from(texts: Iterable[str]) -> Iterator[str]:
    """Splits long numbers and long runs in the texts, so that BPE cannot learn them as tokens."""
    for text in texts:
        for pattern in (THREE_DIGITS, LONG_RUN):
            text = pattern.sub(r"\g<0>" + END, text)
        yield from text.split(END)


class Tokenizer:
    def __init__(self, definition: str, end_token: str = END_OF_TEXT) -> None:
        self.definition = definition  # tokenizer.json
        self.end_token = end_token
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.encode_special_tokens = True  # a special token that is typed stays text
        self._backend.no_truncation()
        self._backend.no_padding()
        self.vocabulary: dict[str, int] = self._backend.get_vocab()
        self.end_of_text = self.vocabulary[end_token]
        self._json: dict[str, Any] = json.loads(definition)

    @classmethod
    def learn(cls, texts: Iterable[str], pieces: int) -> "Tokenizer":
        learner = tokenizers.Tokenizer(tokenizers.models.BPE())
        learner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        learner.decoder = tokenizers.decoders.ByteLevel()
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=pieces - 1,
            min_frequency=MIN_OCCURRENCES,
            max_token_length=LONGEST_TOKEN,
            initial_alphabet=sorted(_byte_alphabet()),
            show_progress=False,
        )
        learner.train_from_iterator(_parts_to_learn_from(texts), trainer)
        learner.add_special_tokens([END_OF_TEXT])
        return cls(learner.to_str())

    def obeying_special_tokens(self) -> "Tokenizer":
        """Returns a copy of this tokenizer that encodes a special token's text as that token.

        Chat templates need this, because they contain text such as <|im_end|>.
        """
        added = [token | {"special": False} for token in self._json["added_tokens"]]
        return Tokenizer(json.dumps(self._json | {"added_tokens": added}), self.end_token)

    @cached_property
    def pieces(self) -> list[bytes]:
        """The bytes of each token, indexed by token id.

        A token may hold only part of a UTF-8 character. The end-of-text token has no bytes.
        """
        pieces = [b""] * (max(self.vocabulary.values()) + 1)
        added = {token["id"] for token in self._json["added_tokens"]}
        byte_level = "ByteLevel" in json.dumps(self._json["decoder"])
        alphabet = _byte_alphabet()
        anchor = self.encode("a")[-1:]
        before = self._backend.decode(anchor, skip_special_tokens=False)
        for token, id_ in self.vocabulary.items():
            if id_ == self.end_of_text:
                continue
            if byte_level and id_ in added:
                pieces[id_] = token.encode()
            elif byte_level and set(token) <= alphabet.keys():
                pieces[id_] = bytes(alphabet[letter] for letter in token)
            elif byte := BYTE_FALLBACK.fullmatch(token):
                pieces[id_] = bytes.fromhex(byte[1])
            else:  # SentencePiece drops the space of a text's first token, so put one before it
                both = self._backend.decode([*anchor, id_], skip_special_tokens=False)
                pieces[id_] = both.removeprefix(before).encode()
        return pieces

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        """The pairs of tokens that BPE merges, in order of priority."""
        merges = self._json["model"].get("merges", [])
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in merges)
        return [(left, right) for left, right in pairs]

    @cached_property
    def splits_like_gpt2(self) -> bool:
        split = self._json["pre_tokenizer"] or {}
        return (
            self._json["model"].get("type", "BPE") == "BPE"
            and self._json["normalizer"] is None
            and split.get("type") == "ByteLevel"
            and split.get("use_regex", True)
            and not split.get("add_prefix_space")
            and all(token["special"] for token in self._json["added_tokens"])
        )

    @cached_property
    def _tiktoken(self) -> tiktoken.Encoding | None:
        """An equivalent tiktoken encoder, which is several times faster, or None if there is none.

        tiktoken gives the same ids only if the tokenizer splits text as GPT-2 does and numbers its
        tokens in the order of the merges.
        """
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
            if self._tiktoken:
                ids += self._tiktoken.encode_ordinary(part)
            else:
                ids += self._backend.encode(part, add_special_tokens=False).ids
        return ids

    def encode_documents(self, text: str) -> NDArray[np.uint32]:
        """Returns the ids of `text` as an array, with the end-of-text id for each END character."""
        if self._tiktoken:
            encode = self._tiktoken.encode_to_numpy
            return np.concatenate([encode(part, allowed_special="all") for part in slices(text)])
        ids = [id_ for part in text.split(END) for id_ in (*self.encode(part), self.end_of_text)]
        return np.array(ids[:-1], np.uint32)
