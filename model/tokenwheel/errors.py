"""The one error that users can mend, and how other libraries' errors become it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

ON_COMMAND_LINE = ContextVar("ON_COMMAND_LINE", default=False)


def spelled(name: str, value: object = None) -> str:
    """A setting as this user types it: `--max-bytes 9` in a shell, `max_bytes=9` in Python.

    Give a switch the value True, and a setting with no particular value none.
    """
    if not ON_COMMAND_LINE.get():
        return f"{name}=…" if value is None else f"{name}={value!r}"
    flag = "--from" if name == "from_model" else "--" + name.replace("_", "-")
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


class InputError(ValueError):
    """Bad input. The message is one line: what was wrong, why, and the way out."""


class SettingError(InputError):
    """Bad input that one setting, `name`, is to blame for."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, str(self))


@contextmanager
def file_errors(name: object, action: str, way_out: str) -> Iterator[None]:
    """Turn the system's refusal into a line such as "x: cannot be read (...). Check the path."."""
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
    """Around the imports of an optional part."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{what} needs {error.name}. In tokenwheel's checkout, run: "
            f'pip install -e ".[{extra}]"'
        ) from error


@contextmanager
def about(place: object) -> Iterator[None]:
    """Puts a file, line or flag in front of any message from within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


class Interrupted(KeyboardInterrupt):
    """Work stopped at a signal, after `saved` was put in a safe place."""

    def __init__(self, signal_number: int, saved: Any) -> None:
        super().__init__()
        self.signal_number = signal_number
        self.saved = saved


class UnfinishedError(InputError):
    """Work failed part of the way. `saved` is what had been finished."""

    def __init__(self, message: str, saved: Any = None) -> None:
        super().__init__(message)
        self.saved = saved


def require_unicode(text: str, what: str) -> str:
    """Refuses a lone surrogate: it has no bytes, and tokenizers would replace it in silence."""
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
