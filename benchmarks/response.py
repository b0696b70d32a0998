"""How long a user waits: for --help, for the first piece, and for a slider."""

import compileall
import http.client
import json
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import tokenwheel
from benchmarks.setting import COMMAND, Figure, Setting, seconds, timed_command

MOVES = 100


def _first_piece(folder: Path) -> float:
    started = time.perf_counter()
    with subprocess.Popen(
        [*COMMAND, "generate", folder], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        process.stdout.read(1)
        return time.perf_counter() - started


def _import_torch() -> float:
    """Without the time that Python takes to end, as for the first piece."""
    return timed_command([sys.executable, "-c", "import os, torch; os._exit(0)"])[0]


def _post(connection: http.client.HTTPConnection, route: str, body: dict[str, object]) -> None:
    connection.request("POST", route, json.dumps(body))
    response = connection.getresponse()
    if (answer := response.read()) and response.status != 200:
        raise RuntimeError(answer)


def _slider(port: int) -> float:
    """The 95th percentile, in milliseconds."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    prompt = "To be, or not to be. " * 20
    moves = ({"prompt": prompt, "settings": {"top_p": n / MOVES}} for n in range(MOVES))
    times = [seconds(lambda body=body: _post(connection, "/api/wheel", body)) for body in moves]
    return 1e3 * statistics.quantiles(times, n=20)[-1]


def _slider_in_a_classroom(port: int) -> float:
    long_answer = "/v1/completions", {"max_tokens": 1024}
    clients = [
        threading.Thread(
            target=_post, args=(http.client.HTTPConnection("127.0.0.1", port), *long_answer)
        )
        for _ in range(30)
    ]
    for client in clients:
        client.start()
    wait = _slider(port)
    if not any(client.is_alive() for client in clients):
        raise RuntimeError("the long answers ended before the slider did")
    for client in clients:
        client.join()
    return wait


def measure(setting: Setting) -> Iterator[Figure]:
    folder = setting.model()
    compileall.compile_dir(Path(tokenwheel.__file__).parent, quiet=1)  # as pip has done for torch
    times = setting.medians(
        help=lambda: timed_command([*COMMAND, "--help"])[0],
        torch=_import_torch,
        piece=lambda: _first_piece(folder),
    )
    yield Figure("--help, seconds", times["help"], at_most=0.3)
    yield Figure(
        "first piece ÷ import torch",
        times["piece"] / times["torch"],
        at_most=0.25,
        details=times,
    )
    with subprocess.Popen(
        [*COMMAND, "serve", folder, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
            waits = setting.medians(
                alone=lambda: _slider(port), busy=lambda: _slider_in_a_classroom(port)
            )
        finally:
            server.terminate()
    yield Figure("slider, ms", waits["alone"], at_most=50)
    yield Figure("slider beside 30 long answers, ms", waits["busy"], at_most=50)
