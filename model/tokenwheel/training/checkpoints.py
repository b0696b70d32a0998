"""Along the way: score the model, keep the best, save the run, and show what it writes."""

import dataclasses
import math
import time
from typing import Any

from tokenwheel.decoding.loop import Start, steps
from tokenwheel.decoding.rules import Sampling
from tokenwheel.decoding.samples import Sample, gather
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.network.gpt import GPT
from tokenwheel.network.runner import as_model
from tokenwheel.progress import SILENT, Progress
from tokenwheel.store.qwen3 import standard_weights
from tokenwheel.store.writing import FolderWriter
from tokenwheel.text.tokenizer import Tokenizer
from tokenwheel.training.trainer import Trainer
from tokenwheel.training.validation import Validation

CHECKS = 10  # in a run
SAVE_SECONDS = 2, 60  # never more often than the first, nor less often than the second
CHECK_TOKENS = 4_096, 64_000  # of held-out text in one check: at least, at most
CHECK_SHARE = 1 / 200  # of the run's tokens, so that checks take 2 % of its time
SAMPLE_TOKENS = 32
TEMPERATURE = 0.8


class Checkpoints:
    def __init__(
        self,
        trainer: Trainer,
        tokenizer: Tokenizer,
        validation: Validation,
        writer: FolderWriter,
        notes: dict[str, Any],
        progress: Progress,
        started: float,
    ) -> None:
        self.trainer, self.tokenizer, self.validation = trainer, tokenizer, validation
        self.writer, self.notes, self.progress = writer, notes, progress
        self.started = started - trainer.position.seconds
        self.saved_at = -math.inf
        wanted = int(notes["expected_steps"] * trainer.plan.step_tokens * CHECK_SHARE)
        self.check_tokens = min(max(wanted, CHECK_TOKENS[0]), CHECK_TOKENS[1])

    def after_step(self, earlier_fraction: float) -> None:
        at = self.trainer.position
        due = int(at.fraction * CHECKS) > int(earlier_fraction * CHECKS)
        if due:
            self.check()
            if self.progress is not SILENT and len(at.curve) % 2 and at.fraction < 1:
                self.progress.sample(self.samples(self.trainer.average, 1, SAMPLE_TOKENS)[0].text)
        since = time.monotonic() - max(self.saved_at, 0 if due else self.started)
        if at.fraction < 1 and since > SAVE_SECONDS[0 if due else 1]:
            self.save(self.trainer.best if at.curve else self.trainer.average)
        held_out = f", held out {at.curve[-1]['bits_per_byte']:.3f} bits/byte" if at.curve else ""
        self.progress.advance("Training", at.fraction, 1, f"loss {at.loss:.3f}{held_out}")

    def _improves(self) -> tuple[float, bool]:
        score = self.validation.bits_per_byte(self.trainer.average, self.check_tokens)
        best = self.trainer.position.best_score
        return score, math.isfinite(score) and (best is None or score < best)

    def check(self) -> None:
        trainer, at = self.trainer, self.trainer.position
        score, improves = self._improves()
        if improves:
            at.best_score, at.best_step = score, at.step
            trainer.best.load_state_dict(trainer.average.state_dict())
        if math.isfinite(score):
            at.curve.append(
                {
                    "step": at.step,
                    "seconds": round(time.monotonic() - self.started, 2),
                    "loss": at.loss,
                    "bits_per_byte": score,
                }
            )

    def save_now(self, resumable: bool) -> None:
        """Between checks. It leaves `best` alone, so a resumed run ends as an unbroken one."""
        self.save(self.trainer.average if self._improves()[1] else self.trainer.best, resumable)

    def save(self, network: GPT, resumable: bool = True) -> None:
        at = self.trainer.position
        at.seconds = time.monotonic() - self.started
        self.writer.save_curve(at.curve)
        if resumable:
            notes = self.notes | {"position": dataclasses.asdict(at)}
            self.writer.save_resume(self.trainer.state(), notes)
        self.writer.save_weights(standard_weights(network))
        self.saved_at = time.monotonic()

    def samples(self, network: GPT, count: int, length: int) -> list[Sample]:
        """Each goes on from the first piece of a held-out document, another at each check."""
        model = as_model("training", network, self.tokenizer, [])
        documents, seeds = self.validation.encoded, sample_seeds(self.trainer.plan.seed, count)
        starts = [
            Start([self.tokenizer.end_of_text], seed, documents[number % len(documents)][:1])
            for number, seed in enumerate(seeds, len(self.trainer.position.curve))
        ]
        samples = gather(model, steps(model, starts, Sampling(temperature=TEMPERATURE), length))
        for start, sample in zip(starts, samples, strict=True):
            sample.token_ids[:0] = start.written
            sample.text = model.text_of(sample.token_ids)
        return samples
