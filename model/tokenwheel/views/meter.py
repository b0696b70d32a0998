"""Progress on stderr: a bar on a terminal, plain lines in a pipe."""

import sys
import time
from typing import Any, Self

from tokenwheel.progress import Progress
from tokenwheel.views.escaping import on_one_line, one_line

LINE_SECONDS = 5
BAR = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
OPEN_ENDED = "{desc} {elapsed}{postfix}"
SAMPLE_CHARACTERS = 70


class Meter(Progress):
    def __init__(self) -> None:
        self.told: set[str] = set()
        self.task = ""
        self.first = 0.0
        self.started = self.written = 0.0
        self.bar: Any = None  # tqdm's

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None
        self.task = ""

    def notice(self, text: str) -> None:
        self.told.add(text)
        self._write(one_line(text))

    def sample(self, text: str) -> None:
        self._write("  › " + on_one_line(text[:SAMPLE_CHARACTERS]))

    def _write(self, line: str) -> None:
        write = print if self.bar is None else self.bar.write
        write(line, file=sys.stderr)

    def advance(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        from tqdm import tqdm  # only here, so that `generate` does not wait for it

        now = time.monotonic()
        if task != self.task:
            self._begin(task, done, total, now)
        if self.bar is not None:
            self.bar.set_postfix_str(one_line(detail), refresh=False)
            self.bar.update(min(done, total or done) - self.bar.n)
        elif now - self.written >= LINE_SECONDS and done > self.first:
            self.written = now
            facts = [detail]
            if total:
                left = max(0, (now - self.started) * (total - done) / (done - self.first))
                facts = [f"{done / total:.0%}", f"{tqdm.format_interval(left)} left", detail]
            self.notice(f"{task}: {', '.join(filter(None, facts))}")

    def _begin(self, task: str, done: float, total: float | None, now: float) -> None:
        from tqdm import tqdm

        self.close()
        self.task = task
        self.first = done
        self.started = now
        self.written = now
        if sys.stderr.isatty():
            self.bar = tqdm(
                desc=task,
                total=total,
                initial=done,
                bar_format=BAR if total else OPEN_ENDED,
                leave=False,
                miniters=0,
                smoothing=0,
                dynamic_ncols=True,
            )
