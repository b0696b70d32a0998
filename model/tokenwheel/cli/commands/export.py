from pathlib import Path
from typing import Annotated

import typer

from tokenwheel.cli.options import Json, option, print_json
from tokenwheel.errors import InputError
from tokenwheel.store.outputs import HTML, check_output


def export(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="`storyteller`, or a folder that `train` wrote.")
    ],
    gguf: Annotated[
        Path | None, option("Write the model as GGUF, for llama.cpp and Ollama.", "FILE")
    ] = None,
    page: Annotated[
        Path | None, option("Write the page of `serve`, with the model inside.", "FILE.html")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a model as GGUF, or as a page that opens offline.

    \b
    Examples:
      tokenwheel export storyteller --page lesson.html
      tokenwheel export runs/story --gguf story.gguf
    """
    from tokenwheel.progress import size_in_words
    from tokenwheel.store.gguf_export import export_gguf
    from tokenwheel.store.ready import folder_of
    from tokenwheel.views.escaping import one_line
    from tokenwheel.web.page.export import export_page

    path = gguf or page
    if not path or (gguf and page):
        raise InputError("Name one file to write: either --gguf FILE or --page FILE.html.")
    if page and page.suffix.lower() not in HTML:
        raise InputError(f"{page}: a browser would not open it as a page. Name a .html file.")
    check_output(path, suffixes=HTML if page else (".gguf",))
    write = export_page if page else export_gguf
    write(folder_of(model), path)
    size = path.stat().st_size
    if as_json:
        print_json({"file": str(path), "bytes": size})
    else:
        print(one_line(f"Wrote {path} ({size_in_words(size)})."))
