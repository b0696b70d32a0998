"""A large log is judged by several processes, and gives what one process gives."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tokenwheel.api import scanning

STUCK = "I am sorry for that. " * 15


def write(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def answers(count):
    return [{"id": n, "text": STUCK if n % 7 == 0 else f"Answer {n}."} for n in range(count)]


def polling_agent(results):
    """A conversation with one message in each record."""
    call = {"function": {"name": "status", "arguments": "{}"}}
    yield {"role": "user", "content": "Wait for the job."}
    for result in results:
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "content": result}


@pytest.fixture
def on_cores(cli, monkeypatch):
    monkeypatch.setattr(scanning, "SMALL_LOG", 1)
    monkeypatch.setattr(scanning, "BATCH_BYTES", 2000)

    def run(cores, *arguments):
        monkeypatch.setattr(scanning, "thread_count", lambda: cores)
        return cli("loops", *arguments)

    return run


def test_the_verdicts_come_in_the_order_of_the_log(on_cores):
    logs = write("a.jsonl", answers(300)), write("b.jsonl", polling_agent(["busy"] * 5 + ["done"]))
    alone, shared = (on_cores(cores, *logs, "--json") for cores in (1, 2))
    assert (shared.out, shared.err) == (alone.out, alone.err)
    stuck = [text["stuck"] for text in shared.json["texts"]]
    assert stuck == [n % 7 == 0 for n in range(300)] + [False] * 5 + [True]


def test_the_loops_before_an_error_are_listed(on_cores):
    Path("b.jsonl").write_text('data: {"choices": []}\n')
    result = on_cores(2, write("a.jsonl", answers(300)), "b.jsonl")
    assert result.status == 2
    assert [int(line.split()[1]) for line in result.out.splitlines()] == list(range(0, 300, 7))
    assert result.err.startswith("error: b.jsonl")


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals to a process group")
@pytest.mark.parametrize(("ending", "status"), [("Ctrl-C", 130), ("killed", -9), ("worker", 2)])
def test_no_worker_outlives_the_command(tmp_path, ending, status):
    log = write(tmp_path / "a.jsonl", [{"text": STUCK * 5}] * 20_000)
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "tokenwheel", "loops", log],
        env=os.environ | {"OMP_NUM_THREADS": "2"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as command:
        for _ in range(2 * scanning.SMALL_LOG // len(STUCK * 5)):
            command.stdout.readline()
        children = psutil.Process(command.pid).children()
        assert len(children) >= 2
        if ending == "killed":
            command.kill()
        elif ending == "worker":
            next(child for child in children if "spawn_main" in str(child.cmdline())).kill()
        else:
            os.killpg(command.pid, signal.SIGINT)
        _, errors = command.communicate(timeout=60)  # The workers hold these pipes until they end.
    assert "Traceback" not in errors
    assert command.returncode == status
