from typing import Annotated

import typer

from tokenwheel.cli.options import Device, Encoding, Json, ModelName, print_json
from tokenwheel.cli.reading import (
    Lines,
    Raw,
    Records,
    Remove,
    Separator,
    Template,
    TextColumn,
    with_line_ends,
)


def evaluate(
    ctx: typer.Context,
    model: ModelName,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Any file that `train` reads, or -.")],
    text_column: TextColumn = None,
    template: Template = None,
    records: Records = None,
    lines: Lines = False,
    separator: Separator = None,
    remove: Remove = None,
    raw: Raw = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Measure bits per byte on a file; lower is better."""
    from tokenwheel.api import evaluation, loading
    from tokenwheel.views.meter import Meter

    # The other flags are the library's keyword arguments.
    own = "model", "device", "as_json"
    arguments = {name: value for name, value in ctx.params.items() if name not in own}
    loaded = loading.load(model, device=device)
    with Meter() as meter:
        result = evaluation.evaluate(loaded, **with_line_ends(arguments), progress=meter)
    if as_json:
        print_json(result)
    else:
        print(
            f"{result.bits_per_byte:.4f} bits per byte "
            f"({result.bytes:,} bytes, {result.tokens:,} tokens)"
        )
