"""The flags that say how to read a corpus, checked before anything is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tokenwheel.corpus import editing
from tokenwheel.corpus.documents import readers
from tokenwheel.corpus.files import require_encoding, require_unicode
from tokenwheel.corpus.records.conversations import ChatTemplate
from tokenwheel.corpus.records.template import Template
from tokenwheel.errors import InputError

# Raise it when files that could be read would give other text, and keep the earlier rules: an
# unfinished run stores its version, and resumes on the text that it began with.
RULES_VERSION = 2


@dataclass(frozen=True)
class Reading:
    """How to read a source: the flags of the same names, and then what no flag sets."""

    encoding: str = "utf-8"
    text_column: str | None = None
    lines: bool = False
    template: str | None = None
    records: str | None = None
    separator: str | None = None
    remove: Sequence[str] = ()
    raw: bool = False
    chat_template: ChatTemplate | None = None
    documents_extra: bool = field(default_factory=readers.extra_is_installed)
    rules_version: int = RULES_VERSION

    def __post_init__(self) -> None:
        require_encoding(require_unicode(self.encoding, "--encoding"))
        if self.text_column is not None:
            require_unicode(self.text_column, "--text-column")
        if self.records is not None:
            require_unicode(self.records, "--records")
        if self.template is not None:
            Template(require_unicode(self.template, "--template"))
            if self.text_column:
                raise InputError("--template and --text-column both choose the text. Drop one.")
        if self.separator is not None and not require_unicode(self.separator, "--separator"):
            raise InputError(r"--separator is empty. Give some text, such as '\n\n' or '---'.")
        for pattern in self.remove:
            editing.compile_pattern(require_unicode(pattern, "--remove"))

    @property
    def asks_for_records(self) -> bool:
        return bool(self.text_column or self.template or self.records)
