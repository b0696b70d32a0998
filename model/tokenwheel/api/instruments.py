"""Implements `tw.reinforce` and `tw.calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenwheel.api.loading import opened
from tokenwheel.corpus.files import Source
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.sources import documents_of
from tokenwheel.errors import InputError, spelled
from tokenwheel.probes import calibration, reinforcement
from tokenwheel.probes import quiz as quizzes
from tokenwheel.probes.reference import reference_text
from tokenwheel.progress import SILENT, Progress
from tokenwheel.protocol import Model
from tokenwheel.settings import MAX_SEED, listed, require_whole

DEFAULT_COPIES, MAX_COPIES = 8, 100
CALIBRATION_CHARACTERS = 1_000_000


def reinforce(
    model: Model | str | Path,
    *,
    sentence: str | Sequence[str] | None = None,
    copies: int = DEFAULT_COPIES,
    progress: Progress = SILENT,
) -> reinforcement.Reinforcement:
    """Measures whether each copy of a repeated sentence makes the next copy likelier."""
    require_whole("copies", copies, 2, MAX_COPIES)
    return reinforcement.reinforce(opened(model), listed(sentence), copies, progress)


def calibrate(
    model: Model | str | Path,
    *,
    quiz: Source | None = None,
    text: Source | None = None,
    chat: bool = False,
    seed: int = 0,
    progress: Progress = SILENT,
    **reading: Any,
) -> calibration.Calibration:
    """Compares the model's confidence with how often it is right, and fits a temperature.

    The model answers a multiple-choice `quiz`, or predicts each token of `text`. With neither, it
    predicts its held-out text. `reading` takes the keywords that say how `text` is read.
    """
    require_whole("seed", seed, 0, MAX_SEED)
    if quiz is not None and text is not None:
        raise InputError(f"{spelled('quiz')} and {spelled('text')} are two tests. Give only one.")
    if chat and quiz is None:
        raise InputError(f"{spelled('chat', True)} asks questions, so it needs {spelled('quiz')}.")
    how = Reading.from_keywords(reading)
    if text is None and (unused := sorted(how.specified().keys() - {"encoding"})):
        raise InputError(f"{spelled(unused[0])} says how to read a text. Give {spelled('text')}.")
    questions = None if quiz is None else quizzes.read_quiz(quiz, how.encoding)
    documents = None
    if text is not None:
        documents = documents_of(text, how, CALIBRATION_CHARACTERS, progress)
    model = opened(model)
    if questions:
        cases = quizzes.quiz_cases(model, questions, chat, progress)
    else:
        documents_or_own = documents or reference_text(model, progress)
        cases = calibration.next_piece_cases(model, documents_or_own, progress)
    result = calibration.calibrate(*cases, seed=seed)
    result.model = model.label
    result.task = "quiz" if questions else "next piece"
    return result
