"""Collects warnings about a corpus's files, so that a repeated warning is shown only once."""

import itertools
from collections import Counter
from collections.abc import Collection

from tokenwheel.progress import Progress, counted

NAMED = 5  # the most files that one message names
MAX_MESSAGES = 10  # a message may name a line or a page, so without a limit each file could add one


def first_few(names: Collection[object]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(map(str, itertools.islice(names, NAMED))) + more


class Notices:
    def __init__(self) -> None:
        self.skipped: dict[str, list[object]] = {}
        self.remarks: dict[str, list[object]] = {}
        self.without_text: Counter[str] = Counter()
        self.hint: str | None = None
        self.found_a_column = False
        self.lacks_column: Exception | None = None  # from the first file that lacked the column

    def skip(self, name: object, reason: str) -> None:
        if reason not in self.skipped and len(self.skipped) >= MAX_MESSAGES:
            reason = "for other reasons. Name one as DATA to see why."
        self.skipped.setdefault(reason, []).append(name)

    def remark(self, name: object, text: str) -> None:
        if text not in self.remarks and len(self.remarks) >= MAX_MESSAGES:
            text = "there are other remarks. Name one as DATA to see them."
        self.remarks.setdefault(text, []).append(name)

    def tell(self, progress: Progress) -> None:
        for reason, names in self.skipped.items():
            progress.notice(f"Skipped {first_few(names)}: {reason}")
        for text, names in self.remarks.items():
            progress.notice(f"{first_few(names)}: {text}")
        if self.without_text:
            records = counted(self.without_text.total(), "record")
            progress.notice(f"{first_few(self.without_text)}: left out {records} with no text.")
        if self.hint:
            progress.notice(self.hint)
