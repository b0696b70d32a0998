"""Exports the web page as a single HTML file that contains a model and works offline."""

import base64
import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from tokenwheel import backend
from tokenwheel.atomic import write_whole
from tokenwheel.decoding.chain import names_in_order
from tokenwheel.decoding.rules.sampling import OPTIONS, Sampling, Slider
from tokenwheel.decoding.texts import LOOK_BACK
from tokenwheel.errors import InputError
from tokenwheel.measures import loops
from tokenwheel.network.shape import NORM_EPSILON, ROTARY_BASE, Shape
from tokenwheel.protocol import Floats
from tokenwheel.store import reading
from tokenwheel.store.opening import open_model
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.web.page.description import describe_model
from tokenwheel.web.page.lesson import PARTS

STATIC = Path(__file__).parents[1] / "static"
MAX_PARAMETERS = 10_000_000  # a file of 54 MB
IMPORTED = re.compile(r'(?<=from ")\.[^"]+')
STYLE = '<link rel="stylesheet" href="page.css">'
SCRIPT = '<script type="module" src="main.js"></script>'
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' data:; style-src data:; img-src data:; "
    "base-uri 'none'"
)


def export_page(folder: Path, path: Path) -> None:
    write_whole(path, _page(_stored_model(folder)))


def _stored_model(folder: Path) -> dict[str, Any]:
    """Returns the weights, tokenizer and lesson data to embed, for static/offline/stored.js."""
    reading.require_model(folder)
    if reading.is_fine_tuned(folder):
        raise InputError(
            f"{folder}: a page cannot hold a fine-tuned pretrained model. "
            "`tokenwheel serve` shows it on the same page."
        )
    shape = reading.read_shape(folder)
    _require_runnable(folder, shape)
    tokenizer = reading.read_tokenizer(folder)
    _require_byte_level(folder, tokenizer)
    weights = reading.read_weights(folder, shape, tokenizer)
    model = open_model(folder, "cpu")
    lesson = {name: part(model) for name, part in PARTS.items()}
    ids = tokenizer.vocabulary
    return {
        "description": describe_model(model, folder.resolve().name, lesson.get),
        "rules": _rules(),
        "lesson": lesson,
        "opening": model.document_opening,
        "pieces": [piece.decode("latin-1") for piece in tokenizer.pieces],  # one character per byte
        "merges": [(ids[left], ids[right], ids[left + right]) for left, right in tokenizer.merges],
        "shape": dataclasses.asdict(shape),
        "rotary_base": ROTARY_BASE,
        "norm_epsilon": NORM_EPSILON,
        "weights": {name: _stored_weight(weight) for name, weight in weights.items()},
    }


def _require_runnable(folder: Path, shape: Shape) -> None:
    if shape.matrix_parameters > MAX_PARAMETERS:
        raise InputError(
            f"{folder}: it has {shape.matrix_parameters / 1e6:.1f} million parameters, and a page "
            f"holds at most {MAX_PARAMETERS / 1e6:.0f} million. Use `tokenwheel serve`, or --gguf."
        )
    if edited := backend.edited_for_page():
        raise InputError(
            f"You have edited {edited[0]}, but an exported page has its own copy of the released "
            "code. Use `tokenwheel serve`, which runs your version."
        )


def _require_byte_level(folder: Path, tokenizer: Tokenizer) -> None:
    every_byte = {bytes([byte]) for byte in range(256)}
    only_one_empty = tokenizer.pieces.count(b"") == 1  # end-of-text
    if not (tokenizer.splits_like_gpt2 and every_byte <= set(tokenizer.pieces) and only_one_empty):
        raise InputError(
            f"{folder}: its tokenizer does not split text as GPT-2's does, which a page needs. "
            "Use `tokenwheel serve`."
        )


def _rules() -> dict[str, Any]:
    """Returns the order of the sampling rules, and the constants that the JavaScript needs."""
    sliders = Sampling.marked_with(Slider)
    all_on = Sampling().changed(**{name: each.low + each.step for name, each in sliders.items()})
    options = [option for name in sliders for option in OPTIONS[name]]
    return {
        "order": names_in_order(all_on),
        "options": {option: getattr(all_on, option) for option in options},
        "look_back": LOOK_BACK,
        "loops": _loop_constants(),
    }


def _loop_constants() -> dict[str, Any]:
    """Returns the loop detector's thresholds and patterns, for offline/loops.js."""
    constants = {name: value for name, value in vars(loops).items() if name.isupper()}
    patterns = {
        name: value.pattern for name, value in constants.items() if isinstance(value, re.Pattern)
    }
    return constants | patterns | {"CALENDAR": sorted(loops.CALENDAR)}


def _stored_weight(weight: Floats) -> dict[str, str]:
    """Encodes a weight in base64, as float16 if that is lossless and otherwise as float32."""
    with np.errstate(over="ignore"):
        halved = weight.astype("<f2")
    exact = halved if np.array_equal(halved, weight) else weight.astype("<f4")
    return {"dtype": exact.dtype.name, "base64": base64.b64encode(exact.tobytes()).decode()}


def _page(stored: dict[str, Any]) -> str:
    """Returns index.html with its scripts, styles, icon and the model embedded in it.

    The large parts come last, so that a truncated file can still show its error message.
    """
    scripts = {_script_name(path): _script_url(path) for path in sorted(STATIC.rglob("*.js"))}
    scripts["backend.js"] = scripts.pop("offline/backend.js")
    large = [
        STYLE,
        f'<script type="importmap">{_script_json({"imports": scripts})}</script>',
        f'<script type="application/json" id="stored-model">{_script_json(stored)}</script>',
        '<script type="module">import "main.js";</script>',
    ]
    page = (STATIC / "index.html").read_text("utf-8")
    page = page.replace(STYLE, f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">')
    page = page.replace(SCRIPT, "\n".join(large))
    for name, media_type in (("icon.svg", "image/svg+xml"), ("page.css", "text/css")):
        url = _data_url(media_type, (STATIC / name).read_bytes())
        page = re.sub(f'(href|src)="{name}"', rf'\1="{url}"', page)
    return page


def _script_name(path: Path) -> str:
    return path.resolve().relative_to(STATIC.resolve()).as_posix()


def _script_url(path: Path) -> str:
    """Returns a JavaScript module as a data URL.

    Relative imports do not work in a data URL, so they are rewritten as names from the import map.
    """
    source = IMPORTED.sub(lambda name: _script_name(path.parent / name[0]), path.read_text("utf-8"))
    return _data_url("text/javascript", source.encode())


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};charset=utf-8;base64,{base64.b64encode(content).decode()}"


def _script_json(value: Any) -> str:
    """Returns JSON with "<" escaped, so that no string in it can close the <script> element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
