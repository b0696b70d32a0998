from pathlib import Path
from typing import Annotated

import typer

from tokenwheel.cli.options import Json, option, print_json
from tokenwheel.cli.outputs import check_output


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from `train`.")],
    gguf: Annotated[Path, option("The file to write.", "FILE")],
    as_json: Json = False,
) -> None:
    """Write a model as GGUF, for llama.cpp and its kin."""
    from tokenwheel.progress import size_in_words
    from tokenwheel.store.gguf_export import export_gguf
    from tokenwheel.views.terminal import one_line

    check_output(gguf)
    export_gguf(model, gguf)
    if as_json:
        print_json({"file": str(gguf), "bytes": gguf.stat().st_size})
    else:
        print(one_line(f"Wrote {gguf} ({size_in_words(gguf.stat().st_size)})."))
