"""The settings that say how to read a file. Each is a flag and a keyword argument."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from tokenwheel.corpus import editing
from tokenwheel.corpus.files import require_encoding
from tokenwheel.corpus.records.conversations import ChatTemplate
from tokenwheel.corpus.records.template import Template
from tokenwheel.errors import InputError, require_unicode, spelled
from tokenwheel.settings import ENCODING_FLAG, FILES, Flag, Settings, listed, unknown_key

Text = str | None


def _flag(metavar: str | None, help_: str) -> Flag:
    return Flag(metavar, help_, FILES)


class Reading(Settings):
    """The settings for reading the user's files. They are validated before any file is opened."""

    text_column: Annotated[
        Text,
        _flag("NAME", "Take the text from this column, or from a path such as tweet.full_text."),
    ] = Field(default=None, description="a column's name")
    template: Annotated[
        Text,
        _flag("TEXT", r"Build each text from several columns, as in 'Q: {question}\nA: {answer}'."),
    ] = Field(default=None, description="text with {fields} in it")
    records: Annotated[
        Text, _flag("PATH", "Take the records from this list of a JSON file, or from this sheet.")
    ] = Field(default=None, description="a list's path")
    lines: Annotated[
        bool, _flag(None, "Treat each line as a separate text, as in a list of names.")
    ] = Field(default=False, description="true or false")
    separator: Annotated[
        Text, _flag("TEXT", r"Split a file into separate texts here. '\n\n' is a blank line.")
    ] = Field(default=None, description="some text")
    remove: Annotated[
        tuple[str, ...],
        BeforeValidator(listed),
        _flag("REGEX", "Remove whatever matches this pattern. You can give it more than once."),
    ] = Field(default=(), description="a pattern as a string, or a list of them")
    raw: Annotated[
        bool, _flag(None, "Keep markup and Project Gutenberg's licence, which are usually removed.")
    ] = Field(default=False, description="true or false")
    encoding: Annotated[str, ENCODING_FLAG] = Field(
        default="utf-8", description="an encoding's name"
    )

    # This has no flag. It comes from the model that is being trained or evaluated.
    chat_template: ChatTemplate | None = Field(default=None, exclude=True)

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        """Builds the settings from keyword arguments. A value of None means the default."""
        flags = cls.marked_with(Flag)
        for name in keywords:
            if name not in flags:
                raise unknown_key(name, flags)
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def check_together(self) -> None:
        for name in ("encoding", "text_column", "records", "template", "separator"):
            require_unicode(getattr(self, name) or "", spelled(name))
        require_encoding(self.encoding)
        if self.template is not None:
            Template(self.template)
            if self.text_column:
                raise InputError(
                    f"{spelled('template')} and {spelled('text_column')} both choose the text. "
                    "Drop one."
                )
        if self.separator == "":
            raise InputError(
                rf"{spelled('separator')} is empty. Give some text, such as '\n\n' or '---'."
            )
        for pattern in self.remove:
            editing.remover(require_unicode(pattern, spelled("remove")))

    @property
    def asks_for_records(self) -> bool:
        return bool(self.text_column or self.template or self.records)
