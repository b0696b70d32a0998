"""Cuts prompts and their human continuations from held-out text, and encodes given prompts."""

import bisect
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokenwheel.corpus.builtin import manual
from tokenwheel.corpus.records.conversations import render
from tokenwheel.decoding.text.chat import ChatPrompt, chat_prompt, conversation
from tokenwheel.errors import InputError, spelled
from tokenwheel.probes.reference import reference_text, spread
from tokenwheel.progress import Progress, counted
from tokenwheel.protocol import Messages, Model

PROMPT_TOKENS = 24  # about two lines
LIST_ITEM_BYTES = 40  # documents shorter than this, on average, are names or titles
WORDS_A_TOKEN = 0.75  # typical of English under a large vocabulary
WORD = re.compile(r"\s*\S+")
WORD_REACH = 8  # how many tokens a cut may be moved so that it falls between words


@dataclass(frozen=True)
class Prompt:
    text: str
    human_text: str | None = None  # the reference text that followed the prompt
    messages: Messages | None = None  # only for a chat
    answers: tuple[str, ...] = ()  # any of these counts as a right answer
    group: str | None = None
    mid_document: bool = False  # if so, it is encoded without a document's opening tokens
    # These are set when the prompt is encoded for a model:
    ids: Sequence[int] = ()
    human_ids: Sequence[int] = ()
    stop: tuple[str, ...] = ()


def writes_a_list(model: Model) -> bool:
    """Returns whether the model was trained on a list of short items, such as names."""
    size = sum(len(item.encode()) for item in model.held_out)
    return model.short_documents and size < LIST_ITEM_BYTES * len(model.held_out)


def held_out_prompts(model: Model, count: int, length: int, progress: Progress) -> list[Prompt]:
    """Takes up to `count` prompts from the model's held-out text.

    The `length` tokens after a prompt are its human continuation. No two continuations overlap,
    because that would make the human text look repetitive.
    """
    if writes_a_list(model):  # An item is too short to cut in two, so its prompt is empty.
        items = [model.held_out[index] for index in spread(len(model.held_out), count)]
        return [_encoded(model, Prompt("", item), length) for item in items]
    documents = [model.tokenizer.encode(text) for text in reference_text(model, progress)]
    found = [(ids, *span) for ids in documents for span in _prompt_spans(model, ids, length)]
    if not found:
        raise InputError(
            f"{model.name}: its held-out text is too short for prompts. Give {spelled('prompts')}."
        )
    if len(found) < count:
        progress.notice(
            f"The held-out text has room for {counted(len(found), 'prompt')} at this length. "
            f"For more, lower {spelled('max_new_tokens')} or give {spelled('prompts')}."
        )
    return [
        Prompt(
            model.text_of(ids[start:cut]),
            model.text_of(ids[cut : cut + length]),
            mid_document=start > 0,
            ids=[*(model.opening if start else model.document_opening), *ids[start:cut]],
            human_ids=ids[cut : cut + length],
        )
        for ids, start, cut in (found[index] for index in spread(len(found), count))
    ]


def _prompt_spans(model: Model, ids: list[int], length: int) -> Iterator[tuple[int, int]]:
    """Yields the (start, end) token offsets of prompts in a document, `length` or more apart.

    A prompt never ends in a space or in the middle of a character.
    """
    tokens = [model.tokenizer.pieces[id_] for id_ in ids]
    # A UTF-8 byte of the form 10xxxxxx continues a character.
    cuts = [
        at
        for at in range(1, len(ids))
        if tokens[at][:1] and tokens[at][0] & 0xC0 != 0x80 and not tokens[at - 1].endswith(b" ")
    ]

    def cut_from(at: int) -> int | None:
        """Returns a token offset at or soon after `at` where a prompt may start or end.

        It prefers the start of a word.
        """
        later = cuts[bisect.bisect_left(cuts, at) :][:WORD_REACH]
        return next(
            (cut for cut in later if tokens[cut][:1].isspace()), later[0] if later else None
        )

    size = min(PROMPT_TOKENS, max(1, model.network.context // 2), len(ids) // 2)
    cut = cut_from(size)
    while cut is not None:
        start = cut_from(cut - size) if cut > size + WORD_REACH else 0
        yield start if start is not None and start < cut else 0, cut
        cut = cut_from(cut + length) if cut + 2 * length <= len(ids) else None


def manual_prompts(count: int, length: int, progress: Progress) -> list[Prompt]:
    """Returns prompts taken from Python's manual, for a model whose tokenizer we do not have.

    Their lengths are therefore counted in words instead of tokens.
    """
    progress.notice("No prompts were given, so Python's manual supplies them.")
    words = WORD.findall(manual.prose())
    size = int(PROMPT_TOKENS * WORDS_A_TOKEN)
    stride = min(size + length, len(words))
    return [
        Prompt(
            "".join(words[start : start + size]).lstrip(),
            "".join(words[start + size : start + stride]),
        )
        for start in (stride * index for index in spread(len(words) // stride, count))
    ]


def _cut_by_words(prompt: Prompt, length: int) -> Prompt:
    words = WORD.findall(prompt.human_text or "")[: math.ceil(length * WORDS_A_TOKEN)]
    return dataclasses.replace(prompt, human_text="".join(words) or None)


def as_chat(prompt: Prompt, system: str | None) -> Prompt:
    return dataclasses.replace(
        prompt, messages=conversation(prompt.messages or prompt.text, system)
    )


def encode_prompts(
    model: Model | None, given: Sequence[Prompt], length: int, progress: Progress
) -> list[Prompt]:
    """Encodes prompts for this model, and cuts their human text to `length` tokens."""
    if model is None:
        return [_cut_by_words(prompt, length) for prompt in given]
    prompts = [_encoded(model, prompt, length) for prompt in given]
    if spaced := sum(prompt.text.endswith(" ") and not prompt.messages for prompt in prompts):
        progress.notice(f"A space ends {counted(spaced, 'prompt')}, and spoils the next piece.")
    if long := sum(len(prompt.ids) > model.network.context for prompt in prompts):
        progress.notice(f"The model reads only the end of {counted(long, 'long prompt')}.")
    return prompts


def _encoded(model: Model, prompt: Prompt, length: int) -> Prompt:
    if prompt.messages:
        asked = chat_prompt(model, prompt.messages)
        human = _answer_ids(model, prompt.messages, asked.ids, prompt.human_text)[:length]
    else:
        if prompt.mid_document:
            asked = ChatPrompt([*model.opening, *model.tokenizer.encode(prompt.text)])
        else:
            asked = ChatPrompt(model.prompt_ids(prompt.text))
        human = _continuation_ids(model, prompt.text, prompt.human_text)[:length]
    return dataclasses.replace(
        prompt,
        ids=asked.ids,
        stop=asked.stop,
        human_ids=human,
        human_text=model.text_of(human) or None,
    )


def _answer_ids(
    model: Model, messages: Messages, asked: list[int], answer: str | None
) -> list[int]:
    """Returns the token ids of an assistant's `answer` to `messages`.

    If possible, they are cut from the encoding of the whole chat, so that they match training.
    """
    if not answer:
        return []
    turns = [*messages, {"role": "assistant", "content": answer}]
    whole = model.chat_ids(turns) if model.chat_ids else model.encode(render(turns, None))
    rest = whole[len(asked) :]
    ids = list(itertools.takewhile(lambda id_: id_ not in model.endings, rest))
    is_bounded = not model.chat_ids or ids != rest  # a template goes on after the turn's end
    return ids if whole[: len(asked)] == asked and is_bounded else model.tokenizer.encode(answer)


def _continuation_ids(model: Model, prompt: str, human: str | None) -> list[int]:
    # The two are encoded together if possible, since SentencePiece puts a space before a lone text.
    head = model.tokenizer.encode(prompt)
    whole = model.tokenizer.encode(prompt + (human or ""))
    return whole[len(head) :] if whole[: len(head)] == head else model.tokenizer.encode(human or "")
