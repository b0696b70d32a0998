"""Runs the model on a background thread, which concurrent requests share in short time slices."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import Request

from tokenwheel.web.limits import Refusal

T = TypeVar("T")
TURN_SECONDS = 0.01


class Worker:
    """A queue of jobs that run one at a time on a background thread, in order of arrival."""

    def __init__(self, thread: ThreadPoolExecutor | None = None) -> None:
        self.thread = thread or ThreadPoolExecutor(1)
        self.turn = asyncio.Lock()

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """Calls `work` on the thread after the earlier jobs, unless the client has left by then."""
        async with self.turn:
            if await request.is_disconnected():
                raise Refusal("The client has left.", status=499)
            return await asyncio.get_running_loop().run_in_executor(self.thread, work)

    async def in_turns(self, request: Request, items: Iterator[T | None]) -> AsyncIterator[list[T]]:
        """Consumes `items` on the thread in short time slices, and yields a list for each slice.

        Other requests run between the slices. The iterator can yield None during long work to let
        a slice end, and those Nones are dropped.
        """

        def one_turn() -> list[T | None]:
            taken = []
            until = time.monotonic() + TURN_SECONDS
            for item in items:
                taken.append(item)
                if time.monotonic() > until:
                    break
            return taken

        while taken := await self.run(request, one_turn):
            yield [item for item in taken if item is not None]
