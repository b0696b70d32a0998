"""Prompts, with the text that really followed: from held-out text, or from the user's file."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tokenwheel.errors import InputError
from tokenwheel.language_model import Model
from tokenwheel.progress import Progress, counted
from tokenwheel.text import builtin
from tokenwheel.text.files import Source, kind_of, name_of, read_lines
from tokenwheel.text.records import field, has_records, read_records, required_field

PROMPT_TOKENS = 24  # about two lines
MAX_PROMPTS = 100_000
WORD_REACH = 8  # tokens that a cut may move to fall between words


@dataclass(frozen=True)
class Prompt:
    text: str
    ids: Sequence[int]
    human: Sequence[int] | None = None


def reference_text(model: Model, progress: Progress) -> Sequence[str]:
    if model.held_out:
        return model.held_out
    progress.notice(f"{model.name} has no held-out text, so Python's manual stands in for it.")
    return [builtin.python_manual()]


def spread(count: int, wanted: int) -> list[int]:
    """Up to `wanted` indices, evenly over `count`."""
    wanted = min(count, wanted)
    return [index * count // wanted for index in range(wanted)]


def held_out_prompts(model: Model, count: int, length: int, progress: Progress) -> list[Prompt]:
    """No two human continuations overlap: shared text would make people look repetitive."""
    documents = [model.tokenizer.encode(text) for text in reference_text(model, progress)]
    found = [(ids, *places) for ids in documents for places in _places(model, ids, length)]
    if not found:
        raise InputError(
            f"{model.name}: its held-out text is too short for prompts. Give --prompts."
        )
    if len(found) < count:
        progress.notice(
            f"The held-out text has room for {counted(len(found), 'prompt')} at this length. "
            "For more, lower --max-new-tokens or give --prompts."
        )
    return [
        Prompt(
            model.text_of(ids[start:cut]),
            [*(model.opening if start else model.document_opening), *ids[start:cut]],
            ids[cut : cut + length],
        )
        for ids, start, cut in (found[index] for index in spread(len(found), count))
    ]


def _places(model: Model, ids: list[int], length: int) -> Iterator[tuple[int, int]]:
    """(start, cut) of each prompt in a document. None ends in a space or half a letter."""
    pieces = [model.tokenizer.pieces[id_] for id_ in ids]
    cuts = [
        at
        for at in range(1, len(ids))
        if pieces[at][:1] and pieces[at][0] & 0xC0 != 0x80 and not pieces[at - 1].endswith(b" ")
    ]

    def cut_from(at: int) -> int | None:
        later = cuts[bisect.bisect_left(cuts, at) :][:WORD_REACH]
        return next(
            (cut for cut in later if pieces[cut][:1].isspace()), later[0] if later else None
        )

    size = min(PROMPT_TOKENS, max(1, model.network.context // 2), len(ids) // 2)
    cut = cut_from(size)
    while cut is not None:
        start = cut_from(cut - size) if cut > size + WORD_REACH else 0
        yield start if start is not None and start < cut else 0, cut
        cut = cut_from(cut + length) if cut + 2 * length <= len(ids) else None


def read_prompts(source: Source, encoding: str) -> Iterator[tuple[str, str | None]]:
    """(prompt, human continuation) from records, or one prompt a line."""
    if not has_records(source):
        return ((line, None) for line in _lines(source, encoding))
    records = read_records(source, encoding, ["prompt"])
    return ((required_field(r, "prompt"), field(r, "continuation")) for r in records if r[1])


def read_texts(source: Source, encoding: str) -> list[str]:
    """What some other system wrote: records with `continuation` or `text`, or one text a line."""
    if has_records(source):
        records = (r for r in read_records(source, encoding, ["text", "continuation"]) if r[1])
        texts: Iterable[str] = (
            required_field(r, "text" if field(r, "continuation") is None else "continuation")
            for r in records
        )
    else:
        texts = _lines(source, encoding)
    return _some(list(itertools.islice(texts, MAX_PROMPTS + 1)), name_of(source), "text")


def _lines(source: Source, encoding: str) -> Iterator[str]:
    for number, line in enumerate(read_lines(source, encoding), 1):
        if number == 1 and line.startswith(('{"prompt"', '{"text"')) and kind_of(source) != ".txt":
            raise InputError(f"{name_of(source)}: this looks like JSONL. Put it in a .jsonl file.")
        if line.strip():
            yield line.rstrip()


def _some(found: list[str], name: str, noun: str) -> list[str]:
    if not found:
        raise InputError(f"{name}: there is no {noun} in it. Write one a line.")
    if len(found) > MAX_PROMPTS:
        raise InputError(f"{name}: more than the limit of {MAX_PROMPTS:,} {noun}s. Use fewer.")
    return found


def given_prompts(
    model: Model,
    pairs: Iterable[tuple[str, str | None]],
    name: str,
    count: int | None,
    length: int,
    progress: Progress,
) -> list[Prompt]:
    taken = list(itertools.islice(pairs, count or MAX_PROMPTS + 1))
    texts = _some([text for text, _ in taken], name, "prompt")
    prompts = [
        Prompt(text, model.prompt_ids(text), _following(model, text, human)[:length] or None)
        for text, human in taken
    ]
    if spaced := sum(text.endswith(" ") for text in texts):
        progress.notice(
            f"{name}: a space ends {counted(spaced, 'prompt')} and spoils the next piece."
        )
    if long := sum(len(prompt.ids) > model.network.context for prompt in prompts):
        progress.notice(f"{name}: the model reads only the end of {counted(long, 'long prompt')}.")
    return prompts


def _following(model: Model, prompt: str, human: str | None) -> list[int]:
    """Encoded in place where that is possible: alone, SentencePiece would add a space."""
    head, whole = model.tokenizer.encode(prompt), model.tokenizer.encode(prompt + (human or ""))
    return whole[len(head) :] if whole[: len(head)] == head else model.tokenizer.encode(human or "")
