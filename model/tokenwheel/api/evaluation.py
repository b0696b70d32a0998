"""tw.evaluate."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tokenwheel.api.loading import opened
from tokenwheel.corpus.files import Source
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.sources import read_documents
from tokenwheel.probes import loss
from tokenwheel.progress import SILENT, Progress
from tokenwheel.protocol import Model


def evaluate(
    model: Model | str | Path,
    file: Source,
    *,
    progress: Progress = SILENT,
    **reading: Any,
) -> loss.Evaluation:
    """Measures bits per byte on a file of any size, read as `train` would read it. `reading` takes
    `text_column`, `lines`, `encoding` and the other keywords that say how."""
    parts = read_documents(file, Reading.from_keywords(reading), progress)
    return loss.evaluate(opened(model), parts, progress)
