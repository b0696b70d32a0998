"""Options and small habits that several commands share."""

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from tokenwheel.decoding.rules import Sampling


def option(help_: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=help_, metavar=metavar, show_default=False)


MODEL_HELP = "A folder from `train`; with the hub extra, also a Hugging Face name or folder."
ModelName = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Json = Annotated[bool, option("Print one JSON object.", None, "--json")]
Seed = Annotated[int | None, option("Repeats a run. Default: one is drawn and shown.", "S")]
Device = Annotated[
    str | None, option("cpu, cuda or mps. Default: cuda if present, else cpu.", "NAME")
]
Encoding = Annotated[str, option("Of files that are not UTF-8, such as windows-1252.", "NAME")]
TextColumn = Annotated[str | None, option("The column or field that holds the text.", "NAME")]
Lines = Annotated[bool, option("Each line is a document.", None, "--lines")]
Report = Annotated[Path | None, option("Write a self-contained HTML report.", "FILE.html")]
Greedy = Annotated[bool, option("Always take the favourite.", None, "--greedy")]
Temperature = Annotated[float | None, option("Divide the scores by T: below 1 sharpens.", "T")]
TopK = Annotated[int | None, option("Keep the K likeliest pieces.", "K")]
TopP = Annotated[float | None, option("Keep the fewest pieces whose shares reach P.", "P")]
MinP = Annotated[
    float | None, option("Keep pieces at least P times as likely as the favourite.", "P")
]


def sampling_from(greedy: bool, **values: float | None) -> "Sampling":
    from tokenwheel.decoding.rules import Sampling

    return Sampling.of(greedy, {name: value for name, value in values.items() if value is not None})


def typed(text: str) -> str:
    r"""Text from the command line: \n is a line end, and \\n is a backslash and an n."""
    # Under an ASCII locale, Python hands over the bytes of other characters as surrogates.
    text = text.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return re.sub(r"\\(\\?)n", lambda found: "\\n" if found[1] else "\n", text)


def print_json(value: Any) -> None:
    """In ASCII, so that it is safe on any terminal."""
    print(json.dumps(value.model_dump() if hasattr(value, "model_dump") else value))


def command_line(context: typer.Context, *more: str) -> str:
    return shlex.join(["tokenwheel", *context.obj, *more])


def writer(path: Path | None, *inputs: object) -> Callable[[Callable[[], str]], None]:
    """Checks now that `path` can be written. Returns what writes it, if it was asked for."""
    from tokenwheel.atomic import check_writable, write_whole
    from tokenwheel.errors import InputError

    if path is not None:
        if path.suffix.lower() in (".pdf", ".xlsx", ".docx"):
            raise InputError(
                f"{path}: a report is HTML and a table CSV. Name a .html or .csv file."
            )
        if any(name and Path(str(name)).resolve() == path.resolve() for name in inputs):
            raise InputError(f"{path}: this command also reads or writes it. Choose another name.")
        check_writable(path)

    def write(content: Callable[[], str]) -> None:
        from tokenwheel.views.meter import Meter

        if path is not None:
            write_whole(path, content())
            Meter().notice(f"Wrote {path}.")

    return write
