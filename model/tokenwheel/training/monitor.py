"""Between steps: scores the model, keeps the best, decides when to save, and reports."""

import math
import time

from torch import nn

from tokenwheel.progress import SILENT, Progress
from tokenwheel.store.writing import FolderWriter
from tokenwheel.training import checkpoint
from tokenwheel.training.cadence import cadence_for
from tokenwheel.training.run_setup import Setup
from tokenwheel.training.state import Check, TrainState
from tokenwheel.training.validation import Validation

SAMPLE_TOKENS = 32


class Monitor:
    """Only the leader has one. `started` is when this command began, on time.monotonic."""

    def __init__(
        self,
        setup: Setup,
        state: TrainState,
        writer: FolderWriter,
        progress: Progress,
        started: float,
    ) -> None:
        self.setup = setup
        self.state = state
        self.writer = writer
        self.progress = progress
        self.validation = Validation(setup, state.learner)
        self.started = started - state.position.seconds  # as if the run had never stopped
        self.saved_at = -math.inf
        parameters = state.learner.parameters()
        self.cadence = cadence_for(setup, parameters, self.validation.tokens)

    def seconds(self) -> float:
        return time.monotonic() - self.started

    def after_step(self, earlier_fraction: float) -> None:
        position = self.state.position
        checks = self.cadence.checks
        checking = int(position.fraction * checks) > int(earlier_fraction * checks)
        if checking:
            self.check()
        if position.fraction < 1:
            if checking and len(position.curve) % 2 == 1:
                self._show_sample()
            if self._save_is_due(checking):
                self.save(self.state.best if position.curve else self.state.average)
        detail = f"loss {position.loss:.3f}"
        if position.curve:
            detail += f", held out {position.curve[-1].bits_per_byte:.3f} bits/byte"
        self.progress.advance("Training", position.fraction, 1, detail)

    def check(self) -> None:
        """Scores the average, and keeps it if it is the best so far."""
        position = self.state.position
        score = self._score()
        if self._is_best(score):
            position.best_score = score
            position.best_step = position.step
            self.state.keep_average_as_best()
        if math.isfinite(score):
            seconds = round(self.seconds(), 2)
            position.curve.append(Check(position.step, seconds, position.loss, score))

    def save_between_checks(self, resumable: bool) -> None:
        """Saves the better model. `best` is left alone, so resuming changes no result."""
        improved = self._is_best(self._score())
        self.save(self.state.average if improved else self.state.best, resumable)

    def save(self, network: nn.Module, resumable: bool = True) -> None:
        self.state.position.seconds = self.seconds()
        checkpoint.save(self.writer, self.setup, self.state, network, resumable)
        self.saved_at = time.monotonic()

    def final_score(self) -> float:
        """The best weights' bits per byte on all the held-out text."""
        best_score = self.state.position.best_score
        checks_read_all = self.validation.sampling_stride(self.cadence.check_tokens) == 1
        if best_score is not None and checks_read_all:
            return best_score
        return self.validation.bits_per_byte(self.state.best)

    def _score(self) -> float:
        return self.validation.bits_per_byte(self.state.average, self.cadence.check_tokens)

    def _is_best(self, score: float) -> bool:
        best = self.state.position.best_score
        return math.isfinite(score) and (best is None or score < best)

    def _save_is_due(self, just_checked: bool) -> bool:
        if just_checked:
            return time.monotonic() - self.saved_at > self.cadence.min_save_seconds
        return time.monotonic() - max(self.saved_at, self.started) > self.cadence.max_save_seconds

    def _show_sample(self) -> None:
        if self.progress is not SILENT:
            checks = len(self.state.position.curve)
            (sample,) = self.validation.samples(self.state.average, checks, 1, SAMPLE_TOKENS)
            self.progress.sample(sample.text)
