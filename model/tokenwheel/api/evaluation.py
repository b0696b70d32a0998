"""tw.evaluate."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tokenwheel.api.arguments import listed
from tokenwheel.api.loading import opened
from tokenwheel.corpus.files import Source
from tokenwheel.corpus.sources import Reading, read_documents
from tokenwheel.probes import loss
from tokenwheel.progress import SILENT, Progress
from tokenwheel.protocol import Model


def evaluate(
    model: Model | str | Path,
    file: Source,
    *,
    text_column: str | None = None,
    template: str | None = None,
    records: str | None = None,
    lines: bool = False,
    separator: str | None = None,
    remove: str | Sequence[str] | None = None,
    raw: bool = False,
    encoding: str = "utf-8",
    progress: Progress = SILENT,
) -> loss.Evaluation:
    """Measures bits per byte on a file of any size, read as `train` would read it."""
    reading = Reading(
        encoding=encoding,
        text_column=text_column,
        template=template,
        records=records,
        lines=lines,
        separator=separator,
        remove=tuple(listed(remove)),
        raw=raw,
    )
    parts = read_documents(file, reading, progress)
    return loss.evaluate(opened(model), parts, progress)
