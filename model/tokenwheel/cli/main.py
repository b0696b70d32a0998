"""The entry point of `tokenwheel`. It runs a command, and turns errors into exit statuses."""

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
SIGPIPE = 13  # The signal module lacks it on Windows.
BY_SIGNAL = 128  # After a signal, the exit status is this plus the signal's number, as in a shell.
# The commands, in the order that --help lists them.
COMMANDS = """demo train generate compare loops explain guard wheel serve eval reinforce calibrate
export""".split()  # noqa: SIM905
# With Python's default of 700, garbage collection takes a tenth of the time spent on imports.
GC_THRESHOLD = 100_000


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

    A piece, also called a token, is a word or a part of one. The model gives every possible next
    piece a score. The scores become shares of a prize wheel, and a spin of the wheel picks one.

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
        function = "evaluate" if name == "eval" else name  # Its module has the same name.
        module = importlib.import_module(f"tokenwheel.cli.commands.{function}")
        app.command(name, cls=Command)(getattr(module, function))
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
        return _report_error(_usage_message(error, arguments))
    except InputError as error:
        return _report_error(str(error))
    except KeyboardInterrupt as stop:
        return BY_SIGNAL + int(getattr(stop, "signal_number", signal.SIGINT))
    except OSError as error:
        streams.flush_or_discard_stdout()
        if not streams.is_closed_pipe(error):
            place = str(error.filename or "The output could not be written")
            return _report_error(f"{place[:200]}: {error.strerror or error}.")
        # The reader closed the pipe, as `| head` does. That is no failure, because a command saves
        # its work before it prints. The demo is the exception, so it exits as if by SIGPIPE.
        return BY_SIGNAL + SIGPIPE if arguments[0] == "demo" else 0
    return 0


def _usage_message(error: typer.TyperException, arguments: list[str]) -> str:
    """Returns the message for a wrong command or flag, with advice if we know what was meant."""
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


def _report_error(message: str) -> int:
    from tokenwheel.views.escaping import one_line

    if os.environ.get("RANK", "0") == "0":  # Under torchrun, only the first process prints it.
        print(f"error: {one_line(message)}", file=sys.stderr)
    return BAD_INPUT


def _terminate(number: int, _frame: object) -> NoReturn:
    raise Interrupted(number, None)


def main(*command: str) -> NoReturn:
    """Runs the command line and exits. Any words in `command` go before the user's arguments."""
    gc.set_threshold(GC_THRESHOLD)
    streams.prepare()
    signal.signal(signal.SIGTERM, _terminate)
    status = run([*command, *sys.argv[1:]])
    gc.freeze()  # This skips a slow garbage collection of torch's objects at exit.
    sys.exit(status)
