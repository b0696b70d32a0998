"""What is settled before the first step, and stays the same to the end of a run."""

from dataclasses import dataclass

from tokenwheel.recipe import Recipe
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training.job import Inputs
from tokenwheel.training.origin import Origin
from tokenwheel.training.plan import Plan


@dataclass(frozen=True)
class Setup:
    inputs: Inputs  # with absolute paths
    asked: Recipe  # what the user named
    plan: Plan  # the same, with the rest chosen
    origin: Origin
    expected_steps: int
    tokenizer: Tokenizer
    token_file: str  # its name in the cache
    used_share: float  # of the training text
    held_out: list[str]
