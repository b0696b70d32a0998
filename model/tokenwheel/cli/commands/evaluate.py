from typing import Annotated, Any

import typer

from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import Device, Json, ModelName, print_json
from tokenwheel.cli.reading import reading_keywords
from tokenwheel.corpus.reading import Reading

FILE_HELP = "The text to predict, in any format that `train` reads. Give - for standard input."


@with_flags(Reading)
def evaluate(
    model: ModelName,
    file: Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP)],
    device: Device = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Measure how well a model predicts the text in a file.

    The result is in bits per byte, and lower is better. If you gave `train` flags for reading its
    files, such as --lines, give the same ones here.

    \b
    Examples:
      tokenwheel eval runs/story other-story.txt
      tokenwheel eval runs/names more-names.txt --lines
    """
    from tokenwheel.api import evaluation, loading
    from tokenwheel.views.meter import Meter

    loaded = loading.load(model, device=device)
    with Meter() as meter:
        result = evaluation.evaluate(loaded, file, progress=meter, **reading_keywords(flags))
    if as_json:
        print_json(result)
    else:
        print(
            f"{result.bits_per_byte:.4f} bits per byte "
            f"({result.bytes:,} bytes, {result.tokens:,} tokens)"
        )
