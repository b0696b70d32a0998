"""Measures a guard on one core while a mock server sends it 200 streams of 50 chunks a second.

python -m benchmarks.guard.load
"""

import asyncio
import json
import re
import subprocess
import sys
import time

import aiohttp
import psutil
from aiohttp import web

from tokenwheel.corpus.builtin import manual
from tokenwheel.listening import LOOPBACK, address_of, listen

STREAMS = 200
CHUNKS_A_SECOND = 50
CHUNKS = 1_000
WORDS = re.findall(r"\s*\S+", manual.prose())


def event(text, finish=None):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return f"data: {json.dumps(head | {'choices': [choice]})}\n\n".encode()


async def measure():
    events = [event(word) for word in WORDS]

    async def stand_in(request):
        first = (await request.json())["seed"] * 97
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        begun = time.monotonic()
        for count in range(CHUNKS):
            await asyncio.sleep(begun + count / CHUNKS_A_SECOND - time.monotonic())
            await response.write(events[first + count])
        await response.write(event("", "stop") + b"data: [DONE]\n\n")
        return response

    async def seconds_for(session, url, number):
        begun = time.monotonic()
        body = {"messages": [], "stream": True, "seed": number}
        async with session.post(f"{url}/chat/completions", json=body) as response:
            content = await response.read()
        is_whole = content.count(b"data: ") == CHUNKS + 2 and b'"tokenwheel"' not in content
        return time.monotonic() - begun, is_whole

    app = web.Application()
    app.router.add_post("/v1/chat/completions", stand_in)
    runner = web.AppRunner(app)
    await runner.setup()
    listener = listen(LOOPBACK, 0)
    await web.SockSite(runner, listener, backlog=STREAMS).start()
    upstream = address_of(listener) + "v1"
    command = [sys.executable, "-m", "tokenwheel", "guard", "--upstream", upstream, "--port", "0"]
    guard = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        address = re.search(r"clients (\S+/v1)", guard.stderr.readline())[1]
        for thread in guard.threads() if hasattr(guard, "cpu_affinity") else ():
            psutil.Process(thread.id).cpu_affinity([0])
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            for name, url in ("direct", upstream), ("guarded", address):
                busy = sum(guard.cpu_times()[:2])
                streams = asyncio.gather(*(seconds_for(session, url, n) for n in range(STREAMS)))
                memory = 0
                while not streams.done():
                    memory = max(memory, guard.memory_info().rss)
                    await asyncio.sleep(0.2)
                slowest = max(seconds for seconds, _ in streams.result())
                whole = sum(is_whole for _, is_whole in streams.result())
                print(f"{name}: the slowest stream took {slowest:.2f} s, and {whole} came whole")
        share = (sum(guard.cpu_times()[:2]) - busy) / slowest
        print(f"the guard used {share:.0%} of one core, and at most {memory / 1e6:.0f} MB")
    finally:
        guard.terminate()
        await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(measure())
