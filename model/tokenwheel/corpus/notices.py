"""What the user should know about how a corpus was read: one line a kind, however many files."""

from collections import Counter

from tokenwheel.progress import Progress, counted

NAMED = 5  # files that one line names
KINDS = 10  # of skips, and of remarks: one may name a line or a page, so each file may have its own


class Names:
    """The first few of any number of names."""

    def __init__(self) -> None:
        self.first: list[str] = []
        self.count = 0

    def add(self, name: object) -> None:
        self.count += 1
        if len(self.first) < NAMED:
            self.first.append(str(name))

    def __str__(self) -> str:
        more = self.count - len(self.first)
        return ", ".join(self.first) + (f" and {more:,} more" if more else "")


class Notices:
    def __init__(self) -> None:
        self.skipped: dict[str, Names] = {}
        self.remarks: dict[str, Names] = {}
        self.without_text: Counter[str] = Counter()
        self.hint: str | None = None
        self.found_a_column = False
        self.lacks_column: Exception | None = None  # the first file that was skipped for it

    def skip(self, name: object, reason: str) -> None:
        if reason not in self.skipped and len(self.skipped) >= KINDS:
            reason = "for other reasons. Name one as DATA to see why."
        self.skipped.setdefault(reason, Names()).add(name)

    def remark(self, name: object, text: str) -> None:
        if text not in self.remarks and len(self.remarks) >= KINDS:
            text = "there are other remarks. Name one as DATA to see them."
        self.remarks.setdefault(text, Names()).add(name)

    def tell(self, progress: Progress) -> None:
        for reason, names in self.skipped.items():
            progress.notice(f"Skipped {names}: {reason}")
        for text, names in self.remarks.items():
            progress.notice(f"{names}: {text}")
        if self.without_text:
            names = Names()
            for name in self.without_text:
                names.add(name)
            records = counted(self.without_text.total(), "record")
            progress.notice(f"{names}: left out {records} with no text.")
        if self.hint:
            progress.notice(self.hint)
