"""Threads for the model's work, taken in turns, so that no request waits for a whole other one."""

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
    def __init__(self, thread: ThreadPoolExecutor | None = None) -> None:
        self.thread = thread or ThreadPoolExecutor(1)
        self.turn = asyncio.Lock()

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """Does the work when its turn comes, unless the client has left by then."""
        async with self.turn:
            if await request.is_disconnected():
                raise Refusal("The client has left.", status=499)
            return await asyncio.get_running_loop().run_in_executor(self.thread, work)

    async def in_turns(self, request: Request, items: Iterator[T | None]) -> AsyncIterator[list[T]]:
        """The items that each turn makes. A None among them is only a place to pause."""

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
