"""Makes command-line flags from the fields of a Settings class, so that each is declared once."""

import inspect
import typing
from collections.abc import Callable, Collection
from typing import Annotated, Any, TypeVar

from typer import Option

from tokenwheel.settings import Flag, Settings

Function = TypeVar("Function", bound=Callable[..., None])


def with_flags(
    settings: type[Settings], only: Collection[str] | None = None
) -> Callable[[Function], Function]:
    """Returns a decorator that adds command-line flags for the fields of a Settings class.

    The command receives the values as keyword arguments, with None for each flag that is not given.
    """

    def add_flags(command: Function) -> Function:
        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD]
        for name, flag in settings.marked_with(Flag).items():
            if only is None or name in only:
                parameters.append(_parameter(name, settings.model_fields[name].annotation, flag))
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return add_flags


def _parameter(name: str, annotation: Any, flag: Flag) -> inspect.Parameter:
    kind: Any = str
    if typing.get_origin(annotation) in (dict, tuple):  # The flag is given once for each entry.
        kind = list[str]
    elif (first := (*typing.get_args(annotation), annotation)[0]) in (bool, int, float):
        kind = first
    dashed = name.replace("_", "-")
    can_be_turned_off = annotation == bool | None  # None leaves the choice to the library.
    option = Option(
        f"--{dashed}/--no-{dashed}" if can_be_turned_off else f"--{dashed}",
        help=flag.help,
        metavar=flag.metavar,
        show_default=False,
        rich_help_panel=flag.group,
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )
