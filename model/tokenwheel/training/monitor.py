"""The work between training steps: validation, sample texts, progress reports and saving."""

import math
import time

import numpy as np
import torch
from torch import nn

from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import Sample, gather, steps
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.decoding.texts import Start
from tokenwheel.errors import spelled
from tokenwheel.probes.loss import scoring_windows
from tokenwheel.progress import Progress
from tokenwheel.store.writing import FolderWriter
from tokenwheel.training import sizing
from tokenwheel.training.learner import Learner
from tokenwheel.training.run import Run
from tokenwheel.training.schedule import Clock
from tokenwheel.training.state import Check, TrainState

MAX_CHECKS = 10
MIN_CHECK_TOKENS = 4_096
MAX_CHECK_TOKENS = 64_000
CHECK_FRACTION = 1 / 20  # checks read this fraction of the run's tokens, in about 2 % of its time
PRETRAINED_CHECK_FRACTION = 1 / 10
MIN_SAVE_SECONDS = 2
MAX_SAVE_SECONDS = 60
WEIGHTS_SAVED_A_SECOND = 2_000_000  # spaces the saves, so that they take about 2 % of the time
CLOSING_SECONDS = 0.25  # reserved for the process to exit
CLOSING_WEIGHTS_A_SECOND = 25_000_000  # sets the time reserved for the last save and samples
LATE_FACTOR = 1.1  # warn if a run will take this many times the minutes asked for
SAMPLE_FRACTIONS = 0.02, 0.1, 0.3, 0.5, 0.7, 0.9
SAMPLE_TOKENS = 32
TEMPERATURE = 0.8
PRETRAINED_PROMPT_TOKENS = 8  # after just one token, such a model drifts to unrelated text


class Validation:
    """Measures a network's loss on the held-out text, and generates samples from it."""

    def __init__(self, run: Run, learner: Learner) -> None:
        self.learner = learner
        self.plan = run.plan
        tokenizer = run.tokenizer
        self.end_of_text = tokenizer.end_of_text
        self.documents = [tokenizer.encode(text) for text in run.held_out]
        ids = (id_ for document in self.documents for id_ in (*document, self.end_of_text))
        windows = scoring_windows(ids, self.end_of_text, learner.scoring_context, pad=True)
        self.windows = torch.tensor(list(windows))
        self.size = sum(len(text.encode()) for text in run.held_out)
        self.tokens = int((self.windows[:, 1:] != self.end_of_text).sum())

    def in_bits_per_byte(self, nats_per_token: float) -> float:
        return nats_per_token * self.tokens / self.size / math.log(2)

    def bits_per_byte(self, network: nn.Module, stride: int = 1) -> float:
        """Returns the held-out loss in bits per byte, measured on every `stride`-th window."""
        windows = self.windows[::stride]
        is_text = windows[:, 1:] != self.end_of_text
        losses = self.learner.losses(network, windows)[is_text]
        return self.in_bits_per_byte(float(np.mean(losses.numpy(), dtype=np.float64)))

    def samples(self, network: nn.Module, first: int, count: int, length: int) -> list[Sample]:
        """Generates `count` texts, each prompted with the beginning of a held-out document.

        `first` is the index of the first document to use.
        """
        model = self.learner.as_model(network)
        max_prompt_tokens = PRETRAINED_PROMPT_TOKENS if self.plan.lora_rank else 1
        starts = []
        for number, seed in enumerate(sample_seeds(self.plan.seed, count), first):
            document = self.documents[number % len(self.documents)]
            given = min(max_prompt_tokens, len(document) // 4) or 1
            starts.append(Start([self.end_of_text], seed, document[:given]))
        samples = gather(model, steps(model, starts, Sampling(temperature=TEMPERATURE), length))
        if self.plan.lora_rank:  # leave out the prompt, or the report would quote held-out text
            return samples
        for start, sample in zip(starts, samples, strict=True):
            sample.token_ids[:0] = start.written
            sample.text = model.text_of(sample.token_ids)
        return samples


class Monitor:
    """Times a run, validates and saves its model, and reports progress, in the leading process.

    A "check" is one evaluation of the averaged weights on the held-out text.
    """

    def __init__(
        self, run: Run, state: TrainState, writer: FolderWriter, progress: Progress
    ) -> None:
        self.run = run
        self.state = state
        self.writer = writer
        self.progress = progress
        self.validation = Validation(run, state.learner)
        self.started = run.settings.started - state.position.seconds  # as if it had never stopped
        self.saved_at = -math.inf
        self.clock = Clock(sizing.last_step(run.plan, len(state.tokens)))
        self.run_tokens = run.expected_steps * run.plan.step_tokens
        if run.plan.lora_rank:
            # Each check reads all the held-out text, so what is kept is never worse than the start.
            affordable = int(self.run_tokens * PRETRAINED_CHECK_FRACTION / self.validation.tokens)
            self.checks = min(max(affordable, 2), MAX_CHECKS)
            self.check_stride = 1
        else:
            self.checks = MAX_CHECKS
            affordable = int(self.run_tokens * CHECK_FRACTION / MAX_CHECKS)
            check_tokens = min(max(affordable, MIN_CHECK_TOKENS), MAX_CHECK_TOKENS)
            self.check_stride = math.ceil(self.validation.windows.numel() / check_tokens)

    def seconds(self) -> float:
        return time.monotonic() - self.started

    def start_clock(self) -> None:
        """Sets the deadline of a timed run, leaving time for the last evaluation and save."""
        minutes = self.run.plan.minutes
        if minutes is None:
            return
        done = self.state.position.fraction
        now = time.monotonic()
        spent = now - self.started
        seconds = sizing.training_seconds(minutes, spent, done)
        if spent + seconds > LATE_FACTOR * 60 * minutes and not self.run.settings.resume:
            self.progress.notice(
                f"Warning: getting ready took {spent:.0f} s, so this run will end late. "
                f"Give more {spelled('minutes')}, or less text with {spelled('max_bytes')}."
            )
        # The last scoring reads the held-out text once, at a third of the cost of training on it.
        scoring = seconds * self.validation.tokens / 3 / self.run_tokens
        closing = CLOSING_SECONDS + self.state.learner.parameters / CLOSING_WEIGHTS_A_SECOND
        deadline = now + max(seconds / 2, seconds - scoring - closing)
        self.clock = Clock(self.clock.last_step, deadline, done, now)

    def after_step(self, earlier_fraction: float) -> None:
        """Runs any check, sample or save that is due, and reports progress."""
        position = self.state.position
        checking = int(position.fraction * self.checks) > int(earlier_fraction * self.checks)
        if checking:
            self.check()
        if position.fraction < 1:
            if any(earlier_fraction < at <= position.fraction for at in SAMPLE_FRACTIONS):
                self._show_sample()
            if self._save_is_due(checking):
                self.save(self.state.best if position.curve else self.state.average)
        detail = f"loss {self.validation.in_bits_per_byte(position.loss or 0):.3f} bits per byte"
        if position.curve:
            detail += f" ({position.curve[-1].bits_per_byte:.3f} on held-out text)"
        self.progress.advance("Training", position.fraction, 1, detail)

    def check(self) -> None:
        """Evaluates the averaged weights on the held-out text, and keeps them if they do best."""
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
        """Saves the averaged weights or the best ones so far, whichever have the lower loss.

        `state.best` is not updated, so that interrupting and resuming a run cannot change its
        result.
        """
        improved = self._is_best(self._score())
        self.save(self.state.average if improved else self.state.best, resumable)

    def save(self, network: nn.Module, resumable: bool = True) -> None:
        self.state.position.seconds = self.seconds()
        self.run.save(self.writer, self.state, network, resumable)
        self.saved_at = time.monotonic()

    def final_score(self) -> float:
        """Returns the best weights' bits per byte on all the held-out text."""
        best_score = self.state.position.best_score
        if best_score is not None and self.check_stride == 1:
            return best_score
        return self.validation.bits_per_byte(self.state.best)

    def _score(self) -> float:
        return self.validation.bits_per_byte(self.state.average, self.check_stride)

    def _is_best(self, score: float) -> bool:
        best = self.state.position.best_score
        return math.isfinite(score) and (best is None or score < best)

    def _save_is_due(self, just_checked: bool) -> bool:
        affordable = self.state.learner.parameters / WEIGHTS_SAVED_A_SECOND
        if just_checked:
            return time.monotonic() - self.saved_at > max(MIN_SAVE_SECONDS, affordable)
        unsaved = time.monotonic() - max(self.saved_at, self.started)
        return unsaved > max(MAX_SAVE_SECONDS, affordable)

    def _show_sample(self) -> None:
        position = self.state.position
        number = len(position.samples)
        (sample,) = self.validation.samples(self.state.average, number, 1, SAMPLE_TOKENS)
        position.samples.append({"step": position.step, "text": sample.text})
        self.progress.sample(sample.text)
