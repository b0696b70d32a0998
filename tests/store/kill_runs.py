"""Trains in forked processes, each killed just before one of its operations on the model folder.

It runs apart from pytest because forking is safe only before torch has started its threads.
"""

import json
import os
import random
import shutil
import signal
import sys

from tokenwheel.api.training import train
from tokenwheel.training import loop, monitor  # noqa: F401  (imported once, before the forks)

SEEDED, LAST = 20, 26  # moments anywhere in a run; and its last ones, when models change places
corpus, recipe = sys.argv[1], json.loads(sys.argv[2])
monitor.MIN_SAVE_SECONDS = 0  # saves at every check, so each run makes the same operations
monitor.WEIGHTS_SAVED_A_SECOND = float("inf")


def train_until(out, moment=None, **changes):
    """Returns the number of operations, for a run that is not killed."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        count = 0

        def watch(event, arguments):
            nonlocal count
            if event in ("open", "os.rename", "os.remove", "os.rmdir") and out in str(arguments[0]):
                count += 1
                if count == moment:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        train(corpus, out=out, overwrite=True, steps=10, **recipe | changes)
        os.write(writer, str(count).encode())
        os._exit(0)
    os.close(writer)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    assert status == (-signal.SIGKILL if moment else 0), f"{out} ended with {status}"
    return int(os.read(reader, 20) or 0)


def copy_old(name):
    shutil.copytree("old", name)
    shutil.copytree("old.private", f"{name}.private")


train_until("old", pieces=280, width=64, lines=True)
copy_old("replaced")
for kind, total in (("fresh", train_until("unbroken")), ("replacing", train_until("replaced"))):
    moments = {1, *random.Random(0).sample(range(1, total + 1), SEEDED)}
    for moment in moments | set(range(total - (LAST if kind == "replacing" else 1), total + 1)):
        if kind == "replacing":
            copy_old(f"killed-{kind}-{moment}")
        train_until(f"killed-{kind}-{moment}", moment)
