import dataclasses
import importlib.util
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenwheel import cli
from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import Device, Json, Report, command_line, option, print_json
from tokenwheel.cli.outputs import writer
from tokenwheel.cli.reading import WITH_LINE_ENDS, reading_keywords
from tokenwheel.corpus.reading import Reading
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.errors import Interrupted, spelled
from tokenwheel.progress import counted, without_folder
from tokenwheel.recipe import Recipe
from tokenwheel.views.escaping import one_line

if TYPE_CHECKING:
    from tokenwheel.training.report import Trained

DATA_HELP = (
    "The text to learn from: files, folders, zips, patterns such as '*.txt', or - for standard "
    "input. It may also be a built-in corpus (stories, tinystories, shakespeare, manual, sums), or "
    "a Hugging Face data set as hf:NAME[:CONFIG[:SPLIT]]. Default: stories, which a model wrote."
)
BASE_MODEL = "HuggingFaceTB/SmolLM2-135M"  # suggested for a few pages of text
PATH_ARGUMENTS = "validation", "tokenizer", "from_model"
OWN_FLAGS = "as_json", "report"


@with_flags(Recipe)
@with_flags(Reading)
def train(
    ctx: typer.Context,
    data: Annotated[list[str] | None, typer.Argument(metavar="[DATA]...", help=DATA_HELP)] = None,
    out: Annotated[Path | None, option("Save the model in DIR. Default: runs/NAME.", "DIR")] = None,
    preview: Annotated[
        bool, option("Show what the model would read, and train nothing.", None, "--preview")
    ] = False,
    validation: Annotated[
        str | None,
        option("Score the model on this text. Default: a tenth of DATA is held out.", "FILE"),
    ] = None,
    config: Annotated[
        str | None, option("Read the settings from a TOML recipe. Flags override it.", "FILE")
    ] = None,
    resume: Annotated[bool, option("Continue a run that was stopped.", None, "--resume")] = False,
    overwrite: Annotated[
        bool, option("Replace the model that is in the folder.", None, "--overwrite")
    ] = False,
    from_model: Annotated[
        str | None,
        option(
            "Fine-tune this model, which is one of ours or a pretrained one.", "MODEL", "--from"
        ),
    ] = None,
    tokenizer: Annotated[
        str | None,
        option(
            "Use this tokenizer: bytes, gpt2, or a model's. Default: learn one from DATA.", "NAME"
        ),
    ] = None,
    max_bytes: Annotated[int | None, option("Read only the first N bytes of text.", "N")] = None,
    device: Device = None,
    report: Report = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Train a model on your text, in about a minute.

    \b
    Examples:
      tokenwheel train story.txt
      tokenwheel train story.txt --minutes 5 --out runs/longer
      tokenwheel train names.txt --lines
      tokenwheel train chat.json --preview
      tokenwheel train story.txt --steps 500 --seed 1 --layers 4 --width 128
    """
    from tokenwheel.api import training
    from tokenwheel.corpus.preview import Preview
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.preview import preview_text

    # The flags are the library's keyword arguments.
    arguments = {name: value for name, value in ctx.params.items() if name not in OWN_FLAGS}
    writer(None if preview else report, validation, config, *(data or ()))  # checks the path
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
        # A resumed run also read files that this command did not name.
        read = *trained.arguments["data"], trained.arguments.get("validation")
        writer(report, *read)(lambda: _report(trained))
    if as_json:
        print_json(dataclasses.asdict(trained))
    elif isinstance(trained, Preview):
        print(preview_text(trained))
    else:
        show_trained(trained)
        show_next_commands(trained.folder, ["generate {} --temperature 0.8", "compare {}"])
        _show_advice(trained)


def _report(trained: "Trained") -> str:
    """Returns the HTML report of a run, with a command that repeats it in a new folder."""
    from tokenwheel.views.html.report import report_of

    out = _free_folder(without_folder(_from_here(f"{os.path.abspath(trained.folder)}-again")))
    return report_of(trained, command=command_line(_train_words(trained.arguments, out)))


def _show_advice(trained: "Trained") -> None:
    from tokenwheel.training.settings import ENOUGH_TEXT

    named = trained.arguments
    inputs = {name: value for name, value in named.items() if name not in Recipe.model_fields}
    if trained.needs_lines:
        print("\nThis looks like a list. For a model that writes one item at a time:")
        words = _train_words(inputs | {"lines": True}, _free_folder(f"{trained.folder}-lines"))
    elif trained.too_little_text:
        print(f"\n{ENOUGH_TEXT} This one had less.")
        print("A pretrained model (a download of 270 MB) knows English, and can learn from it:")
        if not importlib.util.find_spec("peft"):
            print('  pip install -e ".[hub]"  # in tokenwheel\'s checkout')
        inputs |= {"tokenizer": None, "from_model": BASE_MODEL, "minutes": 3}
        words = _train_words(inputs, _free_folder(f"{trained.folder}-tuned"))
    else:
        return
    print(" ", one_line(shell_line(["tokenwheel", *words])))


def _train_words(arguments: dict[str, Any], out: str) -> list[str]:
    """Converts keyword arguments of `tw.train` into the words of a `train` command line."""
    words = ["train", *map(_from_here, arguments["data"])]
    for name, value in (arguments | {"data": None, "out": out}).items():
        if value is True:
            words.append(spelled(name))
        elif value is False:
            words += [spelled(f"no_{name}")] if name in Recipe.model_fields else []
        elif value is not None:
            for text in map(str, value if isinstance(value, list) else [value]):
                if name in WITH_LINE_ENDS:  # escape line breaks as they are typed in a flag
                    text = text.replace(r"\n", r"\\n").replace("\n", r"\n")
                words += [spelled(name), _from_here(text) if name in PATH_ARGUMENTS else text]
    return words


def _from_here(name: str) -> str:
    path = Path(name)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else name


def folder_names(name: str) -> Iterator[str]:
    """Returns an endless series of folder names to try: NAME, NAME-2, NAME-3 and so on."""
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def _free_folder(name: str) -> str:
    return next(each for each in folder_names(name) if not os.path.lexists(each))


def _resume_command(arguments: list[str]) -> str:
    kept = [word for word in arguments[1:] if word not in ("--overwrite", "--resume")]
    launcher = (
        "" if os.environ.get("WORLD_SIZE", "1") == "1" else "torchrun (its flags as before) -m "
    )
    return launcher + shell_line(["tokenwheel", "train", "--resume", *kept])


def show_trained(trained: "Trained") -> None:
    print(
        f"Trained {one_line(trained.folder)}: {trained.parameters:,} parameters, "
        f"{counted(trained.steps, 'step')}, {trained.seconds:.0f} s.\n"
        f"Held-out text: {trained.bits_per_byte:.3f} bits per byte. "
        f"Sampled text: {trained.copied:.1%} copied from the training text."
    )


def show_next_commands(folder: str, commands: list[str]) -> None:
    print("\nTry next:")
    for command in commands:
        print("  tokenwheel", command.format(one_line(shell_line([folder]))))
