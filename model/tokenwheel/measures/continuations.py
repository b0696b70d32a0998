"""The generated texts that are measured, and the data that several measures derive from them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tokenwheel.corpus.logs.messages import Answer, Turn
from tokenwheel.measures import repetition
from tokenwheel.measures.repetition import Unit
from tokenwheel.protocol import Ints

WORD_OR_MARK = re.compile(r"\w+|[^\w\s]")
OPENING_TAGS = "<think>", "<thinking>", "[THINK]"
THINKING_OPENS = re.compile(rf"\s*(?:{'|'.join(map(re.escape, OPENING_TAGS))})")
THINKING_CLOSES = re.compile(r"</think(?:ing)?>|\[/THINK\]")
# Why a text ended: by itself or at a stop, at the token limit, or cut by the engine as a loop.
Finish = Literal["stop", "length", "loop"]
# The finish reasons that servers and logs use.
AT_THE_LIMIT = "length", "max_tokens", "max_output_tokens", "limit", "model_context_window_exceeded"
FINISHES: dict[str, Finish] = {"stop": "stop", "repetition": "loop"}
FINISHES |= dict.fromkeys(AT_THE_LIMIT, "length")
LONGEST_GAP = 20  # More white space than this beside a tag may be a loop, so it is kept.


def split_thinking(text: str, prompt: str = "") -> tuple[str, str]:
    """Splits an output into (thinking, answer) at a tag such as </think>. Either may be empty."""
    if opening := THINKING_OPENS.match(text):
        text = text[opening.end() :]
    elif not (prompt.rstrip().endswith(OPENING_TAGS) or closes_thinking_only(text)):
        return "", text
    thinking, *answer = THINKING_CLOSES.split(text, maxsplit=1)
    rest = "".join(answer)
    return _unless_long(thinking, thinking.strip()), _unless_long(rest, rest.lstrip())


def _unless_long(text: str, stripped: str) -> str:
    return text if len(text) - len(stripped) > LONGEST_GAP else stripped


def closes_thinking_only(text: str) -> bool:
    """Returns whether the text has a closing tag such as </think> with no opening tag before it.

    This happens when the chat template puts the opening tag in the prompt.
    """
    closing = THINKING_CLOSES.search(text)
    return closing is not None and not any(tag in text[: closing.start()] for tag in OPENING_TAGS)


@dataclass(frozen=True)
class Continuation:
    """One generated text and what is known about it. A field is None if it is unknown."""

    text: str  # the answer, without any thinking
    pieces: Sequence[bytes] | None = None  # each token's bytes, including those of the thinking
    log_probability: float | None = None
    entropy: float | None = None  # the mean over the distributions it was sampled from, in bits
    token_count: int | None = None  # for a server that gives the count but not the tokens
    prompt: int = 0  # the index of its prompt
    seed: int | None = None
    right: bool | None = None
    real_words: float | None = None
    copied: float | None = None
    thinking: str = ""
    finish: Finish | None = None
    calls: Sequence[str] = ()  # the arguments of each tool call
    turns: Sequence[Turn] = ()  # the latest turns of its conversation, ending with this one

    @property
    def whole(self) -> str:
        """The thinking, the answer and the tool calls joined, since any of them can repeat."""
        return "\n".join(filter(None, (self.thinking, self.text, *self.calls)))

    @property
    def length(self) -> int | None:
        return self.token_count if self.pieces is None else len(self.pieces)


def from_log(answer: Answer) -> Continuation:
    thinking, text = split_thinking(answer.text)
    return Continuation(
        text,
        thinking="\n".join(filter(None, (answer.thinking, thinking))),
        finish=FINISHES.get(answer.finish, "stop") if answer.finish else None,
        calls=tuple(arguments for _, arguments in answer.calls),
        turns=answer.turns,
    )


@dataclass(frozen=True)
class Continuations:
    """The generated texts that are measured together, such as those of one decoding strategy.

    `tokenized` is true if all the sets of texts that are being compared were tokenized alike. Only
    then are measures on tokens comparable.
    """

    all: Sequence[Continuation]
    unit: Unit
    tokenized: bool
    max_tokens: int | None = None
    vocabulary: int | None = None

    @cached_property
    def units(self) -> list[Sequence[Hashable]]:
        return [
            text.whole.split() if self.unit == "word" else text.pieces or () for text in self.all
        ]

    @cached_property
    def tokens(self) -> list[Sequence[Hashable]]:
        """Each text as a list of tokens, or of words and punctuation if there is no tokenizer."""
        if self.tokenized:
            return [text.pieces or () for text in self.all]
        return [WORD_OR_MARK.findall(text.whole) for text in self.all]

    @cached_property
    def prompts(self) -> Ints:
        return np.array([text.prompt for text in self.all], np.int64)

    @cached_property
    def by_prompt(self) -> dict[int, list[Continuation]]:
        samples = defaultdict(list)
        for text in self.all:
            samples[text.prompt].append(text)
        return samples

    @cached_property
    def loop_starts(self) -> list[int | None]:
        return [repetition.final_loop(text.pieces or ()) for text in self.all]
