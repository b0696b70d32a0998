"""Reads a multiple-choice quiz, and scores the answers A to D with a model."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from tokenwheel.corpus.files import Source
from tokenwheel.corpus.records.fields import Record, key_of
from tokenwheel.corpus.records.readers import has_records, read_records, required_field
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.text.chat import conversation
from tokenwheel.decoding.windows import logits_by_window
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import Progress, counted
from tokenwheel.protocol import Floats, Ints, Model

LETTERS = "ABCD"
CUE = "Answer:"
MAX_QUESTIONS = 100_000


@dataclass(frozen=True)
class Question:
    text: str  # the question, followed by its choices
    answer: int  # the index of the right letter


def read_quiz(source: Source, encoding: str) -> list[Question]:
    if not has_records(source):
        raise InputError(
            f"{source}: a quiz is a .jsonl or .csv file with question, A to D and answer."
        )
    records = (record for record in read_records(source, encoding, ["question"]) if record[1])
    questions = list(map(_question, itertools.islice(records, MAX_QUESTIONS + 1)))
    if not 0 < len(questions) <= MAX_QUESTIONS:
        raise InputError(
            f"{source}: a quiz needs 1 to {MAX_QUESTIONS:,} questions. Check the file."
        )
    return questions


def _question(record: Record) -> Question:
    record = _with_lettered_choices(record)
    place = record[0]
    cells = {
        name: required_field(record, name).strip() for name in ["question", "answer", *LETTERS]
    }
    if empty := [name for name, cell in cells.items() if not cell]:
        raise InputError(f"{place}: {empty[0]!r} is empty. Fill it in.")
    answer = cells["answer"].strip("(). ").upper()  # people also write b, B. and (B)
    if answer not in list(LETTERS):
        raise InputError(f"{place}: the answer is {cells['answer']!r}. Write A, B, C or D.")
    lines = [f"{letter}. {cells[letter]}" for letter in LETTERS]
    return Question("\n".join([f"Question: {cells['question']}", *lines]), LETTERS.index(answer))


def _with_lettered_choices(record: Record) -> Record:
    place, fields = record
    choices = fields.get(key_of(fields, "choices") or "choices")
    if not isinstance(choices, list | dict):
        return record
    if isinstance(choices, dict) and not any(key_of(choices, letter) for letter in LETTERS):
        return record
    if len(choices) != len(LETTERS):
        raise InputError(f"{place}: {counted(len(choices), 'choice')}. Give four.")
    lettered = choices if isinstance(choices, dict) else dict(zip(LETTERS, choices, strict=True))
    return place, {**fields, **lettered}


def quiz_cases(
    model: Model, questions: list[Question], chat: bool, progress: Progress
) -> tuple[Floats, Ints]:
    """Asks the model each multiple-choice question, and scores the answer letters A to D.

    Returns the letters' log-probabilities (questions, 4), and the index of each right answer.
    """
    if chat and not model.chat_ids:
        raise InputError(
            f"{model.name} has no chat template. Drop {spelled('chat', True)}, "
            "or name an instruct model."
        )
    cue = model.tokenizer.encode(CUE)
    letters = [tuple(model.tokenizer.encode(f"{CUE} {letter}")[len(cue) :]) for letter in LETTERS]
    scores = []
    for question in questions:
        if chat and model.chat_ids:
            prompt = model.chat_ids(conversation(f"{question.text}\nAnswer with one letter.")) + cue
        else:
            prompt = model.prompt_ids(f"{question.text}\n{CUE}")
        scores.append(_letter_scores(model, prompt, letters))
        progress.advance("Asking", len(scores), len(questions))
    return np.array(scores), np.array([question.answer for question in questions], np.int64)


def _letter_scores(model: Model, prompt: list[int], letters: list[tuple[int, ...]]) -> list[float]:
    # A letter with its space is usually one token, and then one forward pass serves all four.
    @functools.cache
    def logits_along(before_last: tuple[int, ...]) -> Floats:
        return np.concatenate(list(logits_by_window(model, prompt, [*before_last, 0])))

    return [sum(map(log_probability, logits_along(ids[:-1]), ids)) for ids in letters]
