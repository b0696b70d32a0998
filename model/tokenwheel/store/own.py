"""Opens a GPT that tokenwheel trained, as a `Model`."""

from pathlib import Path
from typing import TYPE_CHECKING

from tokenwheel import backend
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.network.weights import cache_bytes_per_token
from tokenwheel.protocol import Model, Tokenizer
from tokenwheel.store import reading

if TYPE_CHECKING:
    from tokenwheel.network.gpt import GPT


def open_own(folder: str | Path, device: str | None) -> Model:
    """Opens the folder's GPT in the C kernels if they can run it, which avoids importing torch."""
    path = Path(folder)
    reading.require_model(path)
    shape = reading.read_shape(path)
    library = backend.kernels(shape) if device in (None, "auto", "cpu") else None
    if library is None:
        return _open_on_torch(folder, device)
    tokenizer = reading.read_tokenizer(path)
    weights = reading.read_weights(path, shape, tokenizer)
    return Model(
        str(folder),
        NativeInference.of_gpt(library, shape, weights),
        tokenizer,
        reading.read_held_out(path),
        parameters=sum(weight.size for weight in weights.values()),
        cache_bytes_per_token=cache_bytes_per_token(shape),
    )


def _open_on_torch(folder: str | Path, device: str | None) -> Model:
    from tokenwheel.network.devices import choose_device

    chosen = choose_device(device)
    stored = reading.read_model(Path(folder))
    return as_model(str(folder), stored.network.to(chosen), stored.tokenizer, stored.held_out)


def as_model(name: str, network: "GPT", tokenizer: Tokenizer, held_out: list[str]) -> Model:
    return Model(
        name,
        backend.runner_for(network),
        tokenizer,
        held_out,
        parameters=sum(weight.numel() for weight in network.parameters()),
        cache_bytes_per_token=cache_bytes_per_token(network.shape),
    )
