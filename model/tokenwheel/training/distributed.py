"""The processes of one run: one, or as many as torchrun started."""

import importlib
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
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
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        """The leader prepares, keeps time, reports and writes."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """The leader does the work; all get its result, or all raise its InputError."""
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
        """The sum of each value over the processes."""
        if self.size == 1:
            return list(values)
        sums = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(sums)
        return sums.tolist()

    def mean(self, value: float) -> float:
        (total,) = self.all_reduce(value)
        return total / self.size

    def share_tokens(self, tokens: Tokens | Path) -> Tokens | Path:
        """Returns a token file's path in this machine's cache. The leader sends it if need be."""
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
        """Makes the module's backward pass average the gradients over the processes."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(
            module, find_unused_parameters=not uses_every_weight
        )


def no_sync(module: nn.Module) -> AbstractContextManager[Any]:
    """Within it, gradients add up in this process and are not sent."""
    if isinstance(module, nn.parallel.DistributedDataParallel):
        return module.no_sync()
    return nullcontext()


def _own_device(name: str | None) -> torch.device:
    """Chooses the device of one of torchrun's processes. Each has a card to itself."""
    wants_card = name in (None, "auto") or str(name).startswith("cuda")
    if not wants_card or not torch.cuda.is_available():
        return choose_device(name)
    card = int(os.environ.get("LOCAL_RANK", "0"))
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", card + 1))
    cards = torch.cuda.device_count()
    if processes > cards:
        raise InputError(
            f"torchrun started {processes} processes on a machine with {counted(cards, 'GPU')}. "
            f"Give it --nproc-per-node {cards}, or give train {spelled('device', 'cpu')}."
        )
    torch.cuda.set_device(card)  # from here on, "cuda" means this card
    if choose_device(name and name.partition(":")[0]).type == "cpu":
        return torch.device("cpu")
    return torch.device("cuda", card)


@contextmanager
def join(device_name: str | None) -> Iterator[ProcessGroup]:
    """Joins the processes that torchrun started, if it did.

    Let go of what `wrap_ddp` returned before leaving, or the group's threads stay: one that is
    still there while Python exits can abort the process.
    """
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(choose_device(device_name))
        return
    device = _own_device(device_name)
    # Windows has no NCCL. There gloo takes the cards' tensors too.
    has_nccl = device.type == "cuda" and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    # DistributedDataParallel imports this, and its default arguments would hold the group for good.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group(backend, timeout=TIMEOUT)
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # their variables hold the group too
        raise
    finally:
        distributed.destroy_process_group()
