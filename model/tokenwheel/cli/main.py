"""The `tokenwheel` command: its parts, and how each kind of failure ends it."""

import gc
import importlib
import os
import re
import signal
import sys
from typing import Annotated, NoReturn

import typer

import tokenwheel
from tokenwheel.cli import habits, streams
from tokenwheel.cli.command import Command
from tokenwheel.errors import ON_COMMAND_LINE, InputError, Interrupted

BAD_INPUT = 2
SIGPIPE = 13  # Windows has no name for it
BY_SIGNAL = 128  # plus the signal's number, as shells report it
# Each command's name, and that of its file and function.
COMMANDS = {
    "demo": "demo",
    "train": "train",
    "generate": "generate",
    "compare": "compare",
    "loops": "loops",
    "explain": "explain",
    "guard": "guard",
    "wheel": "wheel",
    "serve": "serve",
    "eval": "evaluate",
    "reinforce": "reinforce",
    "calibrate": "calibrate",
    "export": "export",
}
OBJECTS_A_COLLECTION = 100_000  # at Python's 700, a tenth of importing is a search for garbage


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tokenwheel {tokenwheel.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train a small GPT on your own text, then watch it choose each next piece.

    \b
    Examples:
      tokenwheel demo
      tokenwheel train story.txt
      tokenwheel generate runs/story --prompt "Once"
      tokenwheel compare runs/story
      tokenwheel help train
    """


def run(arguments: list[str]) -> int:
    """Runs a command, and returns its exit status."""
    before = ON_COMMAND_LINE.set(True)
    try:
        return _run(arguments)
    finally:
        ON_COMMAND_LINE.reset(before)


def _run(arguments: list[str]) -> int:
    if arguments[:1] in ([], ["help"]):
        arguments = [*arguments[1:2], "--help"]
    app = typer.Typer(callback=_root, add_completion=False, rich_markup_mode=None)
    # Where a command is named, the others are not imported, so that it starts sooner.
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = importlib.import_module(f"tokenwheel.cli.commands.{COMMANDS[name]}")
        app.command(name, cls=Command)(getattr(module, COMMANDS[name]))
    command = typer.main.get_command(app)
    try:
        with command.make_context(
            "tokenwheel",
            list(arguments),
            obj=arguments,
            help_option_names=["-h", "--help"],
            token_normalize_func=lambda name: name.replace("_", "-"),
        ) as context:
            command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        return _refuse(_usage_message(error, arguments))
    except InputError as error:
        return _refuse(str(error))
    except KeyboardInterrupt as stop:
        return BY_SIGNAL + int(getattr(stop, "signal_number", signal.SIGINT))
    except OSError as error:
        streams.give_up_stdout()
        if not streams.is_closed_pipe(error):
            place = str(error.filename or "The output could not be written")
            return _refuse(f"{place[:200]}: {error.strerror or error}.")
        # The reader has all that it wants, as with `| head`. Only the demo prints before it saves.
        return BY_SIGNAL + SIGPIPE if arguments[0] == "demo" else 0
    return 0


def _usage_message(error: typer.TyperException, arguments: list[str]) -> str:
    command = arguments[0]
    if command in habits.COMMANDS:
        return f"No such command '{command}'. Use `tokenwheel {habits.COMMANDS[command]}`."
    problem = error.format_message()
    problem += "" if problem.endswith((".", "?")) else "."
    if flag := getattr(error, "option_name", None):
        if command == "wheel" and re.match(r"-[\d.]", flag):
            from tokenwheel.cli.commands.wheel import EXAMPLE

            problem = f"Give each score a name, as in: {EXAMPLE}."
        elif advice := habits.advice_on_flag(command, flag, arguments):
            problem = f"No such option: {flag}. {advice}"
    part = f" {command}" if command in COMMANDS else ""
    return f"{problem} See `tokenwheel{part} --help`."


def _refuse(message: str) -> int:
    from tokenwheel.views.escaping import one_line

    if os.environ.get("RANK", "0") == "0":  # under torchrun, once is enough
        print(f"error: {one_line(message)}", file=sys.stderr)
    return BAD_INPUT


def _terminate(number: int, _frame: object) -> NoReturn:
    raise Interrupted(number, None)


def main(*command: str) -> NoReturn:
    gc.set_threshold(OBJECTS_A_COLLECTION)
    streams.prepare()
    signal.signal(signal.SIGTERM, _terminate)
    status = run([*command, *sys.argv[1:]])
    gc.freeze()  # Python would otherwise search all of torch for garbage before it exits.
    sys.exit(status)
