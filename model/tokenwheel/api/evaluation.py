"""Implements `tw.evaluate`."""

import dataclasses
from pathlib import Path
from typing import Any, cast

from tokenwheel.api.loading import opened
from tokenwheel.corpus.files import Source
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.sources import read_documents
from tokenwheel.probes import loss
from tokenwheel.progress import SILENT, Progress
from tokenwheel.protocol import Model
from tokenwheel.store.chat_template import ChatTemplate
from tokenwheel.tokens.tokenizer import Tokenizer


def evaluate(
    model: Model | str | Path, file: Source, *, progress: Progress = SILENT, **reading: Any
) -> loss.Evaluation:
    """Returns the model's bits per byte on a file of any size.

    The file is read as `train` would read it, and `reading` takes the same keywords, such as
    `text_column`, `lines` and `encoding`.
    """
    how = Reading.from_keywords(reading)
    model, how = as_in_training(opened(model), how)
    return loss.evaluate(model, read_documents(file, how, progress), progress)


def as_in_training(model: Model, reading: Reading) -> tuple[Model, Reading]:
    """Returns the model and reading options, adjusted to encode chats as they were in training.

    The chat template is applied, and special tokens in the text are recognised. Nothing changes for
    a model that has no chat template.
    """
    if not isinstance(model.chat_ids, ChatTemplate):
        return model, reading
    tokenizer = cast(Tokenizer, model.tokenizer).obeying_special_tokens()
    reading = reading.changed(chat_template=model.chat_ids.text_of)
    return dataclasses.replace(model, tokenizer=tokenizer), reading
