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
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.errors import InputError

T = TypeVar("T")
PATIENCE = timedelta(hours=2)  # the others wait while the leader prepares the corpus
SEND_BYTES = 1 << 25


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader prepares, keeps time, reports and writes."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """The leader does the work; all get its result, or all raise its InputError."""
        if self.size == 1:
            return work()
        box: list[Any] = [None]
        if self.leads:
            try:
                box[0] = work()
            except InputError as error:
                box[0] = InputError(str(error))
        distributed.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], InputError):
            raise box[0]
        result: T = box[0]
        return result

    def total(self, *values: float) -> list[float]:
        if self.size == 1:
            return list(values)
        sums = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(sums)
        return sums.tolist()

    def share_tokens(self, name: str) -> Path:
        """The token file in this machine's cache, sent by the leader to machines that lack it."""
        path = cache_folder("tokens") / name
        writes = not path.exists() and os.environ.get("LOCAL_RANK", "0") == "0"
        if self.total(writes)[0]:
            with ExitStack() as files:
                if self.leads:
                    file = files.enter_context(open(path, "rb"))
                if writes:
                    copy = files.enter_context(
                        open(files.enter_context(replacing(path, WAY_OUT)), "wb")
                    )
                while chunk := self.from_leader(lambda: file.read(SEND_BYTES)):
                    if writes:
                        copy.write(chunk)
            self.total(0)  # waits until every copy is in place
        return path

    def together(self, module: nn.Module) -> nn.Module:
        """Averages gradients over the team."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module)

    @staticmethod
    def alone(module: nn.Module) -> AbstractContextManager[Any]:
        """Within it gradients add up here, unsent."""
        parallel = isinstance(module, nn.parallel.DistributedDataParallel)
        return module.no_sync() if parallel else nullcontext()  # type: ignore[operator]


@contextmanager
def join(device: torch.device) -> Iterator[Team]:
    """Let go of what `together` returned before leaving, or the group's threads stay.

    One that is still there while Python exits can abort the process.
    """
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    # DistributedDataParallel imports this, and its default arguments would hold the group for good.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group(backend, timeout=PATIENCE)
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # their variables hold the group too
        raise
    finally:
        distributed.destroy_process_group()
