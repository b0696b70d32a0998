"""Reads the files of a model that tokenwheel trained. A damaged folder raises InputError."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from tokenwheel import backend
from tokenwheel.errors import InputError, first_line, spelled
from tokenwheel.network.forks import survive_fork
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import Weights, weight_shapes, weights_of
from tokenwheel.settings import brief
from tokenwheel.store import layout, qwen3, short_documents
from tokenwheel.tokens.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tokenwheel.network.gpt import GPT
    from tokenwheel.tokens.seen import SeenText

FLOAT_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}  # safetensors' dtypes in NumPy's names


def locate(folder: Path, name: str) -> Path:
    """Returns the path of one of the model's files.

    While --overwrite is moving a new model into place, the file may still be in .ready.
    """
    moving = folder / layout.READY / name
    return moving if moving.exists() else folder / name


def is_ours(folder: Path) -> bool:
    """Returns whether tokenwheel wrote the folder."""
    return locate(folder, layout.MANIFEST).exists()


def has_weights(folder: Path) -> bool:
    return locate(folder, layout.WEIGHTS).exists()


@contextmanager
def part_of(folder: Path, name: str) -> Iterator[Path]:
    """Yields the path of one of the model's files, for the caller to read.

    Any exception in the `with` block becomes an InputError that calls the file missing or damaged.
    """
    way_out = f"Copy the folder again, or train again with {spelled('overwrite', True)}."
    try:
        yield locate(folder, name)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{folder / name}: missing from the model folder. {way_out}") from error
    except Exception as error:  # tokenizers raises bare Exception
        raise InputError(f"{folder / name}: damaged ({first_line(error)}). {way_out}") from error


def read_manifest(folder: Path) -> dict[str, Any]:
    with part_of(folder, layout.MANIFEST) as path:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if manifest["format_version"] > layout.FORMAT_VERSION:
            raise InputError(
                f"{folder}: written in format {manifest['format_version']}, newer than the "
                f"{layout.FORMAT_VERSION} that this release reads. Upgrade tokenwheel."
            )
    return manifest


def files_from_training(folder: Path) -> set[str]:
    """Returns the names of the files that training writes for the model that is in the folder.

    Any other file there is the user's, and must never be deleted or replaced.
    """
    if not (folder / layout.MANIFEST).exists():
        return set()
    names = set(layout.EVERY_MODELS_FILES)
    with suppress(ValueError, KeyError, TypeError):  # A damaged model can be replaced too.
        manifest = json.loads((folder / layout.MANIFEST).read_bytes())
        if "base_model" in manifest:
            names.add(layout.GENERATION_CONFIG)
        if manifest["format_version"] < 3:
            names.update(layout.PRIVATE_FILES)
    return names


def run_id(folder: Path, manifest: str) -> str | None:
    """Reads the training run's id from the JSON file `manifest`. Returns None if there is no id.

    A model's folder and its private folder belong together if they have the same id.
    """
    try:
        return str(json.loads(locate(folder, manifest).read_bytes())["run"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def private_place(folder: Path) -> Path | None:
    """Returns the folder that holds the model's private files, or None if it cannot be found."""
    run = run_id(folder, layout.MANIFEST)
    if run is None:  # Formats 1 and 2 keep the private files beside the weights.
        return folder
    private = layout.private_folder(folder)
    places = private / layout.STAGED, private, folder.parent  # The last is for a staged model.
    return next((each for each in places if run_id(each, layout.PRIVATE_MANIFEST) == run), None)


def place_of(folder: Path, name: str) -> Path | None:
    """Returns the folder that holds the model's private file `name`, or None if it is missing."""
    place = private_place(folder)
    return place if place and locate(place, name).exists() else None


def is_fine_tuned(folder: Path) -> bool:
    """Returns whether the folder holds a fine-tuned pretrained model, rather than our own GPT."""
    return "base_model" in read_manifest(folder)


def holds_our_gpt(folder: Path) -> bool:
    return is_ours(folder) and not is_fine_tuned(folder)


def has_circuit(folder: Path) -> bool:
    """Returns whether the model was trained with --copying, which gives it induction heads."""
    with part_of(folder, layout.MANIFEST):
        return bool(read_manifest(folder)["recipe"].get("copying"))


def read_metadata(path: Path) -> dict[str, str]:
    # The header is parsed here because `safetensors.safe_open` takes only UTF-8 paths.
    with open(path, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(length, path.stat().st_size)))
    return dict(header.get("__metadata__") or {})


def read_tokenizer(folder: Path) -> Tokenizer:
    with part_of(folder, layout.TOKENIZER_CONFIG) as path:
        end_token = json.loads(path.read_bytes())["eos_token"]
    with part_of(folder, layout.TOKENIZER) as path:
        return Tokenizer(path.read_text("utf-8"), end_token)


def read_shape(folder: Path) -> Shape:
    """Reads the network's sizes from config.json.

    Raises InputError if the folder holds a model that the current gpt.py does not implement.
    """
    if is_fine_tuned(folder):
        raise InputError(
            f"{folder}: this is a fine-tuned pretrained model, and only our own GPT will do here. "
            "Tools for transformers' folders take it, such as llama.cpp's convert_hf_to_gguf.py."
        )
    with part_of(folder, layout.CONFIG) as path:
        config = json.loads(path.read_bytes())
        shape = qwen3.shape_of(config)
        if not all(type(size) is int and size > 0 for size in vars(shape).values()):
            raise ValueError("a size is not a positive whole number")
        if key := qwen3.mismatched_key(config, shape):
            raise InputError(
                f"{path}: its {key} does not fit this network. Put it back, or delete "
                f"{layout.MANIFEST} to open the folder through transformers."
            )
    with part_of(folder, layout.MANIFEST):
        backend.require_same_network(folder, shape, read_manifest(folder).get("edited_network"))
    return shape


def read_held_out(folder: Path) -> list[str]:
    """Returns the validation documents, or an empty list if the private folder is missing."""
    place = place_of(folder, layout.VALIDATION)
    if place is None:
        return []
    with part_of(place, layout.VALIDATION) as path:
        lines = path.read_bytes().splitlines()
        # Adding "" raises an error if a text is not a string.
        return ["" + json.loads(line)["text"] for line in lines if line.strip()]


def read_seen(folder: Path) -> "SeenText | None":
    """Loads the index for looking up passages in the training text, or None if it is missing."""
    from tokenwheel.tokens.seen import SeenText  # slow to import, and seldom needed

    place = place_of(folder, layout.SEEN)
    if place is None:
        return None
    with part_of(place, layout.SEEN) as path:
        return SeenText.from_bytes(path.read_bytes())


@dataclass(frozen=True)
class Stored:
    network: "GPT"
    tokenizer: Tokenizer
    held_out: list[str]


def require_model(folder: Path) -> None:
    if not is_ours(folder):
        raise InputError(
            f"{folder}: not a folder that tokenwheel trained. Check the path; "
            "a pretrained model will not do here."
        )
    read_manifest(folder)
    if not has_weights(folder):
        raise InputError(
            f"{folder}: there is no model yet ({layout.WEIGHTS} is missing). Let training finish, "
            f"or run it again with {spelled('out', str(folder))}."
        )


def read_model(folder: Path) -> Stored:
    """Loads the folder's GPT as a torch network, in float32 and with gradients turned off."""
    from tokenwheel.network.gpt import GPT

    survive_fork()
    require_model(folder)
    shape = read_shape(folder)
    tokenizer = read_tokenizer(folder)
    saved = _read_tensors(folder, shape, tokenizer)
    with part_of(folder, layout.WEIGHTS):
        network = GPT(shape).float().requires_grad_(False)
        _load_into(weights_of(network), saved, folder)
    return Stored(network, tokenizer, read_held_out(folder))


def read_weights(folder: Path, shape: Shape, tokenizer: Tokenizer) -> Weights:
    """Returns the model's weights as NumPy arrays, without importing torch."""
    saved = _read_tensors(folder, shape, tokenizer)
    with part_of(folder, layout.WEIGHTS):
        weights = {name: np.empty(size, np.float32) for name, size in weight_shapes(shape).items()}
        _load_into(weights, saved, folder)
    return weights


def _read_tensors(folder: Path, shape: Shape, tokenizer: Tokenizer) -> Weights:
    """Returns the saved tensors in float32, after checking them against `shape` and the tokenizer.

    Callers allocate the network afterwards, so that a damaged config cannot exhaust the memory.
    """
    with part_of(folder, layout.WEIGHTS) as path:
        tensors = safetensors.deserialize(path.read_bytes())
        require_trained_with(folder, read_metadata(path), tokenizer.pieces)
        saved = {name: _as_float32(tensor) for name, tensor in tensors}
        if not 0 < shape.matrix_parameters < sum(weight.size for weight in saved.values()):
            raise ValueError(f"it does not fit {layout.CONFIG}")
        if len(tokenizer.pieces) != shape.pieces:
            raise ValueError(f"it does not fit {layout.TOKENIZER}")
        if not all(np.isfinite(weight).all() for weight in saved.values()):
            raise ValueError("it holds NaN or infinite weights")
    return saved


def fits_tokenizer(metadata: dict[str, str], pieces: Sequence[bytes]) -> bool:
    """Returns whether the vocabulary hash in a file's `metadata` matches the tokens `pieces`.

    Files in the oldest format have no hash, so they match any vocabulary.
    """
    return metadata.get(layout.TOKENIZER_KEY) in (None, layout.tokenizer_sha256(pieces))


def require_trained_with(folder: Path, metadata: dict[str, str], pieces: Sequence[bytes]) -> None:
    if not fits_tokenizer(metadata, pieces):
        raise InputError(
            f"{folder / layout.TOKENIZER}: the weights were not trained with it. "
            "Copy the whole folder again."
        )


def has_short_documents(folder: Path) -> bool:
    with part_of(folder, layout.MANIFEST):
        return short_documents.are_short(read_manifest(folder))


def _as_float32(tensor: dict[str, Any]) -> NDArray[np.float32]:
    if tensor["dtype"] == "BF16":  # NumPy has no such type; it is the upper half of a float32
        numbers = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif tensor["dtype"] in FLOAT_TYPES:
        numbers = np.frombuffer(tensor["data"], FLOAT_TYPES[tensor["dtype"]])
    else:
        raise ValueError(f"it holds numbers of type {tensor['dtype']}")
    return numbers.astype(np.float32, copy=False).reshape(tensor["shape"])


def _load_into(weights: Weights, saved: Weights, folder: Path) -> None:
    """Copies the `saved` tensors, which have transformers' names, into our network's `weights`."""
    views = qwen3.standard_views(weights)
    stored = {(name, weight.shape) for name, weight in saved.items()}
    expected = {(name, view.shape) for name, view in views.items()}
    if differences := stored ^ expected:
        raise InputError(
            f"{folder / layout.WEIGHTS}: it does not fit {layout.CONFIG} and gpt.py, as at "
            f"{brief(min(differences)[0])}. If gpt.py is not as it was in training, put it back. "
            "Otherwise the folder is damaged: copy it again."
        )
    for name, view in views.items():
        view[...] = saved[name]
