"""Shows the first documents of a corpus, for `train --preview`."""

from tokenwheel.corpus.preview import Preview
from tokenwheel.views.escaping import safe

SHOWN_LINES = 8
SHOWN_CHARACTERS = 480


def preview_text(preview: Preview) -> str:
    sections = [
        f"── Document {number} ──\n{_start_of(text)}\n"
        for number, text in enumerate(preview.first, 1)
    ]
    return "\n".join(
        [*sections, f"The model would read {preview.amount}. Drop --preview to train."]
    )


def _start_of(text: str) -> str:
    whole = text.strip("\n")
    start = "\n".join(whole[:SHOWN_CHARACTERS].split("\n")[:SHOWN_LINES])
    return safe(start) + ("" if start == whole else " …")
