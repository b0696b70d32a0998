from typing import Annotated

import typer

from tokenwheel.cli.options import Device, Encoding, Json, Lines, ModelName, TextColumn, print_json


def evaluate(
    model: ModelName,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Any file that `train` reads, or -.")],
    text_column: TextColumn = None,
    lines: Lines = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Measure bits per byte on a file; lower is better."""
    from tokenwheel.api import evaluation, loading
    from tokenwheel.views.meter import Meter

    loaded = loading.load(model, device=device)
    with Meter() as meter:
        result = evaluation.evaluate(
            loaded, file, text_column=text_column, lines=lines, encoding=encoding, progress=meter
        )
    if as_json:
        print_json(result)
    else:
        print(
            f"{result.bits_per_byte:.4f} bits per byte "
            f"({result.bytes:,} bytes, {result.tokens:,} tokens)"
        )
