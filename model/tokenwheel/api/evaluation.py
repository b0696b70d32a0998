"""tw.evaluate."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tokenwheel.analysis import loss
from tokenwheel.api.loading import opened
from tokenwheel.language_model import Model
from tokenwheel.progress import SILENT, Progress
from tokenwheel.text.files import Source
from tokenwheel.text.sources import Reading, read_documents

if TYPE_CHECKING:
    pass


def evaluate(
    model: Model | str | Path,
    file: Source,
    *,
    text_column: str | None = None,
    lines: bool = False,
    encoding: str = "utf-8",
    progress: Progress = SILENT,
) -> loss.Evaluation:
    """Bits per byte on a file of any size."""
    parts = read_documents(file, Reading(encoding, text_column, lines))
    return loss.evaluate(opened(model), parts, progress)
