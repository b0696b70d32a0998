"""How fast `loops` scans a large log."""

import itertools
import json
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.setting import COMMAND, THREADS, Figure, Setting, timed_command

MEGABYTES = 100
LOOPING_SHARE = 0.02


def write_log(path: Path, data: Path, megabytes: float) -> None:
    """Writes OpenAI responses whose answers are passages of stories, articles and Python code."""
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    corpora = [
        (data / "tinystories.txt").read_text("utf-8").replace("<|endoftext|>", ""),
        (data / "wikitext2-test.txt").read_text("utf-8"),
        "".join(module.read_text("utf-8") for module in modules),
    ]
    rng = random.Random(0)
    with open(path, "w", encoding="utf-8") as log:
        for number in itertools.count():
            if log.tell() > 1e6 * megabytes:
                return
            corpus = rng.choice(corpora)
            start = rng.randrange(len(corpus))
            answer = corpus[start : start + rng.randrange(200, 3000)]
            loops = rng.random() < LOOPING_SHARE
            message = {"role": "assistant", "content": answer + answer[-60:] * 20 * loops}
            choice = {"message": message, "finish_reason": "length" if loops else "stop"}
            record = {"id": f"chat-{number}", "object": "chat.completion", "choices": [choice]}
            log.write(json.dumps(record) + "\n")


def measure(setting: Setting) -> Iterator[Figure]:
    log = setting.out / "log.jsonl"
    write_log(log, setting.data, MEGABYTES)
    command = [*COMMAND, "loops", log]
    one_core, printed_alone = timed_command(command, {"OMP_NUM_THREADS": "1"})
    all_cores, printed = timed_command(command)
    if printed != printed_alone:
        raise RuntimeError("The output depends on the number of cores.")
    details = {"seconds on one core": one_core, f"on {THREADS}": all_cores}
    title = f"`loops` on {MEGABYTES} MB: {THREADS} cores' speed ÷ one's"
    yield Figure(title, one_core / all_cores, 1.7, details=details)
