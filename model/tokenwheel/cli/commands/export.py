from pathlib import Path
from typing import Annotated

import typer

from tokenwheel.cli.options import Json, option, print_json
from tokenwheel.errors import InputError
from tokenwheel.store.outputs import check_output


def export(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="storyteller, or a folder from `train`.")
    ],
    gguf: Annotated[Path | None, option("Write it for llama.cpp and its kin.", "FILE")] = None,
    page: Annotated[
        Path | None, option("Write the page of `serve`, with the model inside.", "FILE.html")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a model as GGUF, or as a page that opens offline."""
    from tokenwheel.progress import size_in_words
    from tokenwheel.store.ready import folder_of
    from tokenwheel.views.terminal import one_line

    if gguf and not page:
        path = gguf
        _write_gguf(folder_of(model), path)
    elif page and not gguf:
        path = page
        _write_page(folder_of(model), path)
    else:
        raise InputError("Name one file to write: either --gguf FILE or --page FILE.html.")
    size = path.stat().st_size
    if as_json:
        print_json({"file": str(path), "bytes": size})
    else:
        print(one_line(f"Wrote {path} ({size_in_words(size)})."))


def _write_gguf(model: Path, path: Path) -> None:
    from tokenwheel.store.gguf_export import export_gguf

    check_output(path)
    export_gguf(model, path)


def _write_page(model: Path, path: Path) -> None:
    from tokenwheel.web.page.export import export_page

    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a browser would not open it as a page. Name a .html file.")
    check_output(path)
    export_page(model, path)
