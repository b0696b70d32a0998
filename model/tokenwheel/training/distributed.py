"""Data-parallel training over the processes that torchrun started, or in a single process."""

import importlib
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from tokenwheel.atomic import replacing
from tokenwheel.cache import WAY_OUT, keep_private
from tokenwheel.errors import InputError, spelled
from tokenwheel.network.devices import choose_device
from tokenwheel.progress import counted
from tokenwheel.tokens.token_file import Tokens, is_whole, tokens_folder

T = TypeVar("T")
TIMEOUT = timedelta(hours=2)  # the others wait while the leader prepares the corpus
SEND_BYTES = 1 << 25


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that train a model together. `device` and `rank` describe this process."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        """Whether this is the leader, the process that prepares the corpus, reports and saves."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """Calls `work` only in the process of rank 0, and returns the result in every process.

        If `work` raises an InputError, every process raises that error.
        """
        if self.size == 1:
            return work()
        box: list[Any] = [None]
        if self.is_leader:
            try:
                box[0] = work()
            except InputError as error:
                box[0] = InputError(str(error))
        distributed.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], InputError):
            raise box[0]
        result: T = box[0]
        return result

    def all_reduce(self, *values: float) -> list[float]:
        """Returns the sum of each value over all the processes."""
        if self.size == 1:
            return list(values)
        sums = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(sums)
        return sums.tolist()

    def mean(self, value: float) -> float:
        (total,) = self.all_reduce(value)
        return total / self.size

    def share_tokens(self, tokens: Tokens | Path) -> Tokens | Path:
        """Copies the tokenized corpus to each machine that lacks it, and returns the local path."""
        if self.size == 1 or not isinstance(tokens, Path):
            return tokens
        path = tokens_folder() / tokens.name
        receives = os.environ.get("LOCAL_RANK", "0") == "0" and not is_whole(path)
        (receivers,) = self.all_reduce(receives)
        if receivers:
            self._send(path, receives)
            keep_private(path)
            self.all_reduce(0)  # waits until every copy is in place
        return path

    def _send(self, path: Path, receives: bool) -> None:
        with ExitStack() as files:
            if self.is_leader:
                original = files.enter_context(open(path, "rb"))
            if receives:
                partial = files.enter_context(replacing(path, WAY_OUT))
                copy = files.enter_context(open(partial, "wb"))
            while chunk := self.from_leader(lambda: original.read(SEND_BYTES)):
                if receives:
                    copy.write(chunk)

    def wrap_ddp(self, module: nn.Module, uses_every_weight: bool) -> nn.Module:
        """Wraps the module so that its backward pass averages the gradients over the processes."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(
            module, find_unused_parameters=not uses_every_weight
        )


def _device_of_this_process(name: str | None) -> torch.device:
    wants_gpu = name in (None, "auto") or str(name).startswith("cuda")
    if not wants_gpu or not torch.cuda.is_available():
        return choose_device(name)
    gpu = int(os.environ.get("LOCAL_RANK", "0"))
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", gpu + 1))
    gpus = torch.cuda.device_count()
    if processes > gpus:
        raise InputError(
            f"torchrun started {processes} processes on a machine with {counted(gpus, 'GPU')}. "
            f"Give it --nproc-per-node {gpus}, or give train {spelled('device', 'cpu')}."
        )
    torch.cuda.set_device(gpu)  # from here on, "cuda" means this GPU
    if choose_device(name and name.partition(":")[0]).type == "cpu":
        return torch.device("cpu")
    return torch.device("cuda", gpu)


@contextmanager
def join(device_name: str | None) -> Iterator[ProcessGroup]:
    """Context manager that joins torchrun's process group, if any, and yields a ProcessGroup.

    Drop all references to the result of `wrap_ddp` before the `with` block ends. Otherwise the
    group's threads stay alive, and they can abort the process when Python exits.
    """
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(choose_device(device_name))
        return
    device = _device_of_this_process(device_name)
    # Windows has no NCCL, so there gloo handles the GPU tensors too.
    has_nccl = device.type == "cuda" and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    # DistributedDataParallel imports this module. If that happened after the group was made, the
    # module's default arguments would keep a reference to the group for ever.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group(backend, timeout=TIMEOUT)
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # their variables refer to the group too
        raise
    finally:
        distributed.destroy_process_group()
