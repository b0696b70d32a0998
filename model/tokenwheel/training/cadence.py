"""How much of a run goes to looking at the model, and not to training it."""

from dataclasses import dataclass

from tokenwheel.training.run_setup import Setup

MOST_CHECKS = 10
MIN_SAVE_SECONDS = 2
MAX_SAVE_SECONDS = 60
MIN_CHECK_TOKENS = 4_096
MAX_CHECK_TOKENS = 64_000
CHECK_SHARE = 1 / 20  # of the run's tokens, for all its checks: 2 % of its time
CLOSING_SECONDS = 0.5  # to save, and for the process to end

PRETRAINED_CHECK_SHARE = 1 / 10
WEIGHTS_SAVED_A_SECOND = 2_000_000  # of training: saving then takes about 2 % of the time
WEIGHTS_CLOSED_A_SECOND = 25_000_000  # the last save and the samples


@dataclass(frozen=True)
class Cadence:
    checks: int
    check_tokens: int | None  # of held-out text in one check; None for all
    min_save_seconds: float  # between two saves
    max_save_seconds: float
    last_samples: int  # to see how much the model copies
    last_sample_tokens: int
    closing_seconds: float


def cadence_for(setup: Setup, parameters: int, held_out_tokens: int) -> Cadence:
    run_tokens = setup.expected_steps * setup.plan.step_tokens
    if setup.plan.lora_rank is None:
        wanted = int(run_tokens * CHECK_SHARE / MOST_CHECKS)
        return Cadence(
            checks=MOST_CHECKS,
            check_tokens=min(max(wanted, MIN_CHECK_TOKENS), MAX_CHECK_TOKENS),
            min_save_seconds=MIN_SAVE_SECONDS,
            max_save_seconds=MAX_SAVE_SECONDS,
            last_samples=16,
            last_sample_tokens=128,
            closing_seconds=CLOSING_SECONDS,
        )
    # Each check reads all the held-out text, so what is kept is never worse on it than the start.
    affordable = int(run_tokens * PRETRAINED_CHECK_SHARE / held_out_tokens)
    save_seconds = max(MIN_SAVE_SECONDS, parameters / WEIGHTS_SAVED_A_SECOND)
    return Cadence(
        checks=min(max(affordable, 2), MOST_CHECKS),
        check_tokens=None,
        min_save_seconds=save_seconds,
        max_save_seconds=max(MAX_SAVE_SECONDS, save_seconds),
        last_samples=4,
        last_sample_tokens=40,
        closing_seconds=CLOSING_SECONDS + parameters / WEIGHTS_CLOSED_A_SECOND,
    )
