"""Opens a pretrained model or tokenizer, by its Hugging Face name or its folder."""

import errno
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import torch

from tokenwheel import backend
from tokenwheel.errors import InputError, first_line, needs_extra, spelled
from tokenwheel.network.devices import choose_device, enough_memory, torch_defaults
from tokenwheel.protocol import LanguageModel, Model
from tokenwheel.store import families, layout, reading, ready
from tokenwheel.store.chat_template import ChatTemplate
from tokenwheel.tokens.tokenizer import Tokenizer

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
GPT2_SIZES = "gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl"
SHORT_NAMES = {name: f"openai-community/{name}" for name in GPT2_SIZES}
SHORT_NAMES["distilgpt2"] = "distilbert/distilgpt2"
# Unless this variable is set, transformers asks a server to convert weights that are not in
# safetensors format, and that opens a pull request on the model's repository.
NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
ADAPTER_CONFIG = "adapter_config.json"
NOT_CAUSAL = "it lacks weights, or was not trained to predict the next piece"
DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EROFS
DISK_FULL = re.compile("No space left on device|not enough space on the disk|quota exceeded")


def pretrained_name(name: str) -> str:
    """Returns the folder or the full Hugging Face name to pass to transformers.

    Raises InputError if `name` looks like a mistyped local path, so that no request is sent for it.
    """
    path = Path(name)
    if path.is_dir():
        if not (path / layout.CONFIG).exists():
            problem = "there is no model yet" if not any(path.glob("[!.]*")) else "no model is here"
            raise InputError(f"{name}: {problem}. Name the folder that `tokenwheel train` wrote.")
        return name
    if path.exists():
        raise InputError(f"{name}: this is a file. Name the model's folder.")
    if name in SHORT_NAMES:
        return SHORT_NAMES[name]
    if HUB_NAME.fullmatch(name) and path.parts[0] != ready.RUNS and not path.parent.exists():
        return name
    way_out = ready.models_here(name)
    if len(path.parts) == 1:
        way_out += " A Hugging Face name has the form OWNER/NAME."
    raise InputError(f"{name}: no such model folder. {way_out}")


@contextmanager
def quietly() -> Iterator[None]:
    """Context manager that hides transformers' warnings and progress bars."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    """Yields the transformers module, and turns any error in the block into a short InputError."""
    with needs_extra("hub", f"{name} has no {layout.MANIFEST}, and opening a pretrained model"):
        import transformers
    earlier = os.environ.get(NO_CONVERSION)
    os.environ[NO_CONVERSION] = "1"
    way_out = f"Choose a smaller model, or on a GPU give {spelled('device', 'cpu')}."
    try:
        with quietly(), enough_memory(f"Opening {name}", way_out):
            yield transformers
    except InputError:
        raise
    except Exception as error:  # transformers lets many other libraries' errors through.
        raise _as_input_error(name, error) from error
    finally:
        os.environ.pop(NO_CONVERSION, None)
        if earlier is not None:
            os.environ[NO_CONVERSION] = earlier


def _disk_problem(error: BaseException | None) -> str | None:
    """Returns the system's message if a full or unwritable disk caused `error`, or else None."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in DISK_ERRORS:
            return error.strerror
        # A firewall raises PermissionError too, but without a file name.
        if isinstance(error, PermissionError) and error.filename:
            return error.strerror
        if full := DISK_FULL.search(str(error)):  # The Xet downloader's errors have no errno.
            return full[0]
        error = error.__cause__ or error.__context__
    return None


def _as_input_error(name: str, error: BaseException) -> InputError:
    from huggingface_hub.errors import GatedRepoError

    if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
        return InputError(
            f"{name}: this model is gated. Accept its terms at huggingface.co/{name}, "
            "then log in with `hf auth login` or set HF_TOKEN."
        )
    if not os.path.isdir(name) and (problem := _disk_problem(error)):
        return InputError(
            f"{name}: its download cannot be stored ({problem}). "
            "Free some space, or set HF_HOME to another folder that you can write to."
        )
    if "file named model.safetensors" in str(error):
        return InputError(
            f"{name}: it has no safetensors weights, and other formats can hold code. "
            "Choose a copy that has them."
        )
    if "trust_remote_code" in str(error):
        return InputError(f"{name}: it needs remote code, which is never run. Choose another.")
    reason = first_line(error)[:200]
    if isinstance(error, ImportError):
        return InputError(
            f"{name}: it needs a package that is not installed ({reason}). "
            "Install that, or choose another model."
        )
    if os.path.isdir(name) or not isinstance(error, OSError):
        return InputError(
            f"{name}: cannot be opened as a causal model ({reason}). "
            "Choose another, or copy it again."
        )
    return InputError(
        f"{name}: no such model folder, and Hugging Face gave no model of that name. "
        "Check the spelling, and the connection if it is a Hugging Face name."
    )


def _cached_first(load: Callable[..., Any], name: str, **options: Any) -> Any:
    """Tries `load` on the local cache first, so that a cached model opens at once, even offline."""
    try:
        return load(name, local_files_only=True, trust_remote_code=False, **options)
    except Exception:  # The error for a file that is not cached differs between kinds of model.
        if os.path.isdir(name):
            raise
        return load(name, trust_remote_code=False, **options)


def _tokenizers(transformers: Any, name: str) -> tuple[Any, Tokenizer]:
    """Returns the model's tokenizer twice: as transformers' object, and as our `Tokenizer`."""

    def load(name: str, **options: Any) -> Any:
        theirs = transformers.AutoTokenizer.from_pretrained(name, **options)
        if theirs.eos_token is None or len(theirs) <= len(theirs.all_special_ids):
            raise ValueError("it has no tokenizer with an end-of-text token")
        return theirs

    _cached_first(transformers.AutoConfig.from_pretrained, name)  # fails soonest on a wrong name
    theirs = _cached_first(load, name)
    return theirs, Tokenizer(theirs.backend_tokenizer.to_str(), theirs.eos_token)


def open_tokenizer(name: str) -> Tokenizer:
    folder = ready.folder_of(name)
    if reading.is_ours(folder):
        return reading.read_tokenizer(folder)
    name = pretrained_name(name)
    with _loading(name) as transformers:
        return _tokenizers(transformers, name)[1]


def open_their_tokenizer(name: str) -> Any:
    """Returns the model's tokenizer as transformers' own object, which has the chat template."""
    name = pretrained_name(name)
    with _loading(name) as transformers:
        return _tokenizers(transformers, name)[0]


def _read_network(transformers: Any, name: str, dtype: torch.dtype) -> Any:
    network, report = _cached_first(
        transformers.AutoModelForCausalLM.from_pretrained,
        name,
        dtype=dtype,
        use_safetensors=True,
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise ValueError(NOT_CAUSAL)
    return network.eval()


def _weight_files(name: str, **options: Any) -> list[str]:
    """Returns the local paths of the model's safetensors files, downloading them if necessary."""
    from transformers.utils.hub import cached_file, get_checkpoint_shard_files

    # The keyword is private, but `from_pretrained` relies on it too. Without it, a missing file and
    # a failed download both raise OSError. `has_file` finds any file in a renamed repository.
    whole = cached_file(
        name, layout.WEIGHTS, _raise_exceptions_for_missing_entries=False, **options
    )
    if whole:
        return [whole]
    index = cached_file(name, f"{layout.WEIGHTS}.index.json", **options)
    shards, _ = get_checkpoint_shard_files(name, index, **options)
    return list(shards)


def _lossless_dtype(name: str, config: Any) -> torch.dtype:
    """Returns bfloat16 if both the config and the weight files use that type, or else float32.

    Some configs say bfloat16 although the files hold weights of a higher precision.
    """
    if config.dtype != torch.bfloat16:
        return torch.float32
    types = set()
    for path in _cached_first(_weight_files, name):
        with safetensors.safe_open(path, "pt") as file:
            types |= {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
    return torch.bfloat16 if types == {"BF16"} else torch.float32


def _open_network(
    transformers: Any, name: str, device: torch.device, in_torch: bool
) -> tuple[Any, LanguageModel]:
    """Returns transformers' network, and a runner for it that uses the C kernels if possible."""
    from tokenwheel.network.pretrained import Pretrained

    has_adapter = Path(name, ADAPTER_CONFIG).exists()
    if has_adapter:
        with needs_extra("hub", f"{name} has an adapter, which"):
            import peft  # noqa: F401  (without peft, transformers silently ignores the adapter)
    config = _cached_first(transformers.AutoConfig.from_pretrained, name)
    try_kernels = device.type == "cpu" and not in_torch and not has_adapter
    shape = families.shape_of(config) if try_kernels else None
    if shape and (library := backend.kernels()):
        network = _read_network(transformers, name, _lossless_dtype(name, config))
        if families.has_known_modules(network):
            return network, families.in_kernels(library, shape, network)
        del network  # Its memory is needed for the copy in float32.
    network = _read_network(transformers, name, torch.float32).to(device)
    runner = Pretrained(network, backend.fast_linear_for(network))
    if getattr(config, "is_decoder", None) is False and not runner.is_causal():
        raise ValueError(NOT_CAUSAL)
    return network, runner


@torch_defaults()
def open_pretrained(name: str, device: str | None, in_torch: bool = False) -> Model:
    """Opens a causal language model by its folder or its Hugging Face name.

    With `in_torch`, it runs in transformers even if the C kernels could run it. The result's
    `network.network` is then the transformers module.
    """
    chosen = choose_device(device)
    full_name = pretrained_name(name)
    with _loading(full_name) as transformers:
        theirs, tokenizer = _tokenizers(transformers, full_name)
        network, runner = _open_network(transformers, full_name, chosen, in_torch)
    config = network.config.get_text_config()
    endings = network.generation_config.eos_token_id
    kv_heads, head_size = families.key_sizes(config)
    cached = config.num_hidden_layers * kv_heads * head_size
    template = ChatTemplate(theirs) if theirs.chat_template else None
    return Model(
        name,
        runner,
        tokenizer,
        parameters=network.num_parameters(),
        cache_bytes_per_token=2 * cached * torch.float32.itemsize,
        opening=tuple(id_ for id_ in theirs.encode("")[:1] if id_ == theirs.bos_token_id),
        other_endings=frozenset(endings if isinstance(endings, list) else {endings} - {None}),
        chat_ids=template,
        special_tokens=template.special_tokens if template else (),
    )
