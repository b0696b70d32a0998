"""InputError, which reports any problem that the user can fix, and helpers for raising it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

ON_COMMAND_LINE = ContextVar("ON_COMMAND_LINE", default=False)


def spelled(name: str, value: object = None) -> str:
    """Returns a setting as the user would type it, for use in a message.

    That is `--max-bytes 9` on the command line, and `max_bytes=9` in Python. For a switch, pass
    True as the value. Leave the value out to name just the setting.
    """
    if not ON_COMMAND_LINE.get():
        return f"{name}=…" if value is None else f"{name}={value!r}"
    flag = "--from" if name == "from_model" else "--" + name.replace("_", "-")
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


class InputError(ValueError):
    """Raised for bad input. The message is one line that says what is wrong and how to fix it."""


class SettingError(InputError):
    """Raised when one particular setting has a bad value. `name` is that setting."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, str(self))


@contextmanager
def file_errors(name: object, action: str, way_out: str) -> Iterator[None]:
    """Context manager that turns an OSError into an InputError. `way_out` says what to do."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{name}: cannot be {action} ({cause}). {way_out}") from error


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(". ")


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Context manager that turns an ImportError into advice to install the optional `extra`."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{what} needs {error.name}. In tokenwheel's checkout, run: "
            f'pip install -e ".[{extra}]"'
        ) from error


@contextmanager
def about(place: object) -> Iterator[None]:
    """Context manager that puts `place`, such as a file or a flag, before an InputError's text."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


class Interrupted(KeyboardInterrupt):
    """Raised when Ctrl-C or SIGTERM stops the work.

    `saved` is what was kept: the model's folder for `train`, a `Comparison` for `compare`, or None.
    """

    def __init__(self, signal_number: int, saved: Any) -> None:
        super().__init__()
        self.signal_number = signal_number
        self.saved = saved


class UnfinishedError(InputError):
    """Raised when a public function fails after finishing a part of its work.

    `saved` holds that part, and has the type that the function would have returned.
    """

    def __init__(self, message: str, saved: Any = None) -> None:
        super().__init__(message)
        self.saved = saved


def require_unicode(text: str, what: str) -> str:
    """Returns `text` unchanged, or raises InputError if it is not a valid Unicode string.

    Tokenizers would silently replace an invalid character, such as a lone surrogate.
    """
    if not isinstance(text, str):
        raise InputError(f"{what} cannot be a {type(text).__name__}. Give one string.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{what}: character {error.start + 1} (U+{ord(text[error.start]):04X}) is half a "
            "character or a byte that is not UTF-8. Remove it."
        ) from error
    return text
