import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenwheel import cli
from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import (
    Device,
    Json,
    Report,
    command_line,
    option,
    print_json,
)
from tokenwheel.cli.outputs import writer
from tokenwheel.cli.reading import reading_keywords
from tokenwheel.corpus.reading import Reading
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.errors import Interrupted
from tokenwheel.recipe import Recipe
from tokenwheel.settings import Flag

if TYPE_CHECKING:
    from tokenwheel.training.run import Trained

DATA_HELP = (
    "Files, folders, zips, globs, - (standard input), shakespeare, sums, "
    "or hf:NAME[:CONFIG[:SPLIT]]. Default: the prose of Python's manual."
)
# The flags that decide what text is read.
TEXT_FLAGS = "validation", "max_bytes", *Reading.marked_with(Flag)
OWN_FLAGS = "as_json", "report"


@with_flags(Recipe)
@with_flags(Reading)
def train(
    ctx: typer.Context,
    data: Annotated[list[str] | None, typer.Argument(metavar="[DATA]...", help=DATA_HELP)] = None,
    out: Annotated[Path | None, option("The model's folder. Default: runs/NAME.", "DIR")] = None,
    preview: Annotated[
        bool, option("Show what the model would read, and train nothing.", None, "--preview")
    ] = False,
    validation: Annotated[
        str | None, option("Held-out text. Default: 10% of DATA.", "FILE")
    ] = None,
    config: Annotated[str | None, option("A TOML recipe; flags override it.", "FILE")] = None,
    resume: Annotated[
        bool, option("Go on with the folder's unfinished run.", None, "--resume")
    ] = False,
    overwrite: Annotated[bool, option("Replace the folder's model.", None, "--overwrite")] = False,
    from_model: Annotated[
        str | None,
        option("Start from this model: one of ours, or distilgpt2 and its kin.", "MODEL", "--from"),
    ] = None,
    tokenizer: Annotated[
        str | None, option("bytes, gpt2 or a model. Default: learn one.", "NAME")
    ] = None,
    max_bytes: Annotated[int | None, option("Read only this much text.", "N")] = None,
    device: Device = None,
    report: Report = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Train a model on your text, in about a minute."""
    import dataclasses

    from tokenwheel.api import training
    from tokenwheel.corpus.preview import Preview
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.preview import preview_text

    # The flags are the library's keyword arguments.
    arguments = {name: value for name, value in ctx.params.items() if name not in OWN_FLAGS}
    write_report = writer(None if preview else report, validation, config, *(data or ()))
    with Meter() as meter:
        try:
            trained = training.train(
                **arguments | reading_keywords(flags), progress=meter, _started=cli.STARTED
            )
        except Interrupted as stop:
            meter.close()
            if stop.saved:
                meter.notice(f"Stopped. The model so far is in {stop.saved}. To go on:")
                meter.notice("  " + _resume_command(ctx.obj))
            raise
    if os.environ.get("RANK", "0") != "0":
        return
    if not isinstance(trained, Preview):
        write_report(lambda: _report(trained, command_line(ctx)))
    if as_json:
        print_json(dataclasses.asdict(trained))
    elif isinstance(trained, Preview):
        print(preview_text(trained))
    else:
        show_trained(trained)
        show_next_commands(trained.folder, ["generate {} --temperature 0.8", "compare {}"])
        if trained.too_little_text:
            _suggest_fine_tuning(trained.folder, ctx)


def _report(trained: "Trained", command: str) -> str:
    from tokenwheel.views.report import training_report

    return training_report(trained, command=command)


def _resume_command(arguments: list[str]) -> str:
    kept = [word for word in arguments[1:] if word not in ("--overwrite", "--resume")]
    launcher = (
        "" if os.environ.get("WORLD_SIZE", "1") == "1" else "torchrun (its flags as before) -m "
    )
    return launcher + shell_line(["tokenwheel", "train", "--resume", *kept])


def _suggest_fine_tuning(folder: str, ctx: typer.Context) -> None:
    from tokenwheel.views.terminal import one_line

    words = ["--from", "distilgpt2", "--minutes", "2", "--out", f"{folder}-distilgpt2"]
    if ctx.params["resume"]:  # which need not name the text, or how to read it
        advice = "To fine-tune, give train the same text, the flags that read it, and"
    else:
        advice = "Start from a model that knows them"
        words = ["tokenwheel", "train", *_text_arguments(ctx), *words]
    print(f"\nThis is too little text to learn words from. {advice}:")
    print(" ", one_line(shell_line(words)))


def _text_arguments(ctx: typer.Context) -> list[str]:
    words = list(ctx.params["data"] or ())
    for flag in ctx.command.params:
        value = ctx.params[str(flag.name)]
        if flag.name in TEXT_FLAGS and value and value != flag.default:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [flag.opts[0]] if each is True else [flag.opts[0], str(each)]
    return words


def show_trained(trained: "Trained") -> None:
    from tokenwheel.views.terminal import one_line

    print(
        f"Trained {one_line(trained.folder)}: {trained.parameters:,} parameters, "
        f"{trained.steps:,} steps, {trained.seconds:.0f} s.\n"
        f"Held-out text: {trained.bits_per_byte:.3f} bits per byte. "
        f"Sampled text: {trained.copied:.1%} copied from the training text."
    )


def show_next_commands(folder: str, commands: list[str]) -> None:
    from tokenwheel.views.terminal import one_line

    print("\nTry next:")
    for command in commands:
        print("  tokenwheel", command.format(one_line(shell_line([folder]))))
