"""Shows the progress of a command on stderr."""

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
    """Shows progress as a bar on a terminal, and otherwise as a line every few seconds."""

    def __init__(self) -> None:
        self.printed_notices: set[str] = set()
        self.task = ""
        self.initial = 0.0  # how much of the task was done when it was first reported
        self.started = 0.0
        self.last_printed = 0.0
        self.bar: Any = None  # a tqdm bar, while one is shown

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
        self.printed_notices.add(text)
        self._write(one_line(text))

    def sample(self, text: str) -> None:
        self._write("  › " + on_one_line(text[:SAMPLE_CHARACTERS]))

    def _write(self, line: str) -> None:
        write = print if self.bar is None else self.bar.write
        write(line, file=sys.stderr)

    def advance(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        from tqdm import tqdm  # It is imported late, so that `generate` starts sooner.

        now = time.monotonic()
        if task != self.task:
            self._begin(task, done, total, now)
        if self.bar is not None:
            self.bar.set_postfix_str(one_line(detail), refresh=False)
            self.bar.update(min(done, total or done) - self.bar.n)
        elif now - self.last_printed >= LINE_SECONDS and done > self.initial:
            self.last_printed = now
            facts = [detail]
            if total:
                left = max(0, (now - self.started) * (total - done) / (done - self.initial))
                facts = [f"{done / total:.0%}", f"{tqdm.format_interval(left)} left", detail]
            self.notice(f"{task}: {', '.join(filter(None, facts))}")

    def _begin(self, task: str, done: float, total: float | None, now: float) -> None:
        from tqdm import tqdm

        self.close()
        self.task = task
        self.initial = done
        self.started = now
        self.last_printed = now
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
