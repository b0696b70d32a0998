import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tokenwheel import cli
from tokenwheel.cli.options import (
    Device,
    Encoding,
    Json,
    Lines,
    Seed,
    TextColumn,
    option,
    print_json,
)
from tokenwheel.errors import Interrupted

if TYPE_CHECKING:
    from tokenwheel.training.run import Trained

DATA_HELP = (
    "Files, folders, globs, - (standard input), shakespeare, or hf:NAME[:CONFIG[:SPLIT]]. "
    "Default: the prose of Python's manual."
)


def train(
    context: typer.Context,
    data: Annotated[list[str] | None, typer.Argument(metavar="[DATA]...", help=DATA_HELP)] = None,
    out: Annotated[Path | None, option("The model's folder. Default: runs/NAME.", "DIR")] = None,
    minutes: Annotated[float | None, option("Time for the whole command. Default: 1.", "M")] = None,
    steps: Annotated[int | None, option("Train this many steps instead, repeatably.", "N")] = None,
    validation: Annotated[
        str | None, option("Held-out text. Default: 10% of DATA.", "FILE")
    ] = None,
    config: Annotated[str | None, option("A TOML recipe; flags override it.", "FILE")] = None,
    seed: Seed = None,
    resume: Annotated[
        bool, option("Go on with the folder's unfinished run.", None, "--resume")
    ] = False,
    overwrite: Annotated[bool, option("Replace the folder's model.", None, "--overwrite")] = False,
    from_model: Annotated[
        str | None, option("Start from one of our models.", "MODEL", "--from")
    ] = None,
    tokenizer: Annotated[
        str | None, option("bytes, gpt2 or a model. Default: learn one.", "NAME")
    ] = None,
    text_column: TextColumn = None,
    lines: Lines = False,
    encoding: Encoding = "utf-8",
    max_bytes: Annotated[int | None, option("Read only this much text.", "N")] = None,
    device: Device = None,
    pieces: Annotated[int | None, option("Recipe: the size of the vocabulary.", "N")] = None,
    layers: Annotated[int | None, option("Recipe: blocks in the network.", "N")] = None,
    width: Annotated[int | None, option("Recipe: a multiple of 32.", "N")] = None,
    hidden: Annotated[int | None, option("Recipe: the width of the MLP.", "N")] = None,
    context_: Annotated[
        int | None, option("Recipe: tokens seen at once.", "N", "--context")
    ] = None,
    early_context: Annotated[int | None, option("Recipe: the same, early in the run.", "N")] = None,
    batch: Annotated[int | None, option("Recipe: windows a step, over all processes.", "N")] = None,
    accumulate: Annotated[int | None, option("Recipe: take each batch in N parts.", "N")] = None,
    learning_rate: Annotated[float | None, option("Recipe: Muon's, for the blocks.", "X")] = None,
    embedding_rate: Annotated[
        float | None, option("Recipe: AdamW's, for the embedding.", "X")
    ] = None,
    weight_decay: Annotated[float | None, option("Recipe: pulls weights towards 0.", "X")] = None,
    dropout: Annotated[float | None, option("Recipe: share of activations dropped.", "X")] = None,
    split_pieces: Annotated[
        float | None, option("Recipe: share of pieces split in two.", "X")
    ] = None,
    max_passes: Annotated[
        float | None, option("Recipe: stop after X passes over DATA.", "X")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a model on your text, in about a minute."""
    import dataclasses

    from tokenwheel import api
    from tokenwheel.views.meter import Meter

    # The flags are the library's keyword arguments.
    arguments = {
        name.rstrip("_"): value for name, value in context.params.items() if name != "as_json"
    }
    with Meter() as meter:
        try:
            trained = api.train(**arguments, progress=meter, _started=cli.STARTED)
        except Interrupted as stop:
            meter.close()
            if stop.saved:
                meter.notice(f"Stopped. The model so far is in {stop.saved}. To go on:")
                meter.notice("  " + _resume_command(context.obj))
            raise
    if os.environ.get("RANK", "0") != "0":
        return
    if as_json:
        print_json(dataclasses.asdict(trained))
    else:
        show_trained(trained)
        show_next_commands(trained.folder, ["generate {} --temperature 0.8", "compare {}"])


def _resume_command(arguments: list[str]) -> str:
    kept = [word for word in arguments[1:] if word not in ("--overwrite", "--resume")]
    launcher = "torchrun (its flags as before) -m " * (os.environ.get("WORLD_SIZE", "1") != "1")
    return launcher + shlex.join(["tokenwheel", "train", "--resume", *kept])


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
        print("  tokenwheel", command.format(one_line(shlex.quote(folder))))
