"""The settings of training. Each is a key in a recipe file, a flag and a keyword of `tw.train`."""

from typing import Annotated

from pydantic import Field

from tokenwheel.settings import MAX_SEED, SEED_FLAG, Flag, Settings, between

HEAD_SIZE = 32
Whole = int | None
Number = float | None


def _flag(metavar: str | None, help_: str) -> Flag:
    return Flag(
        metavar, help_, "The model and its training (whatever you leave out is chosen for you)"
    )


class Recipe(Settings):
    """The settings of a training run.

    A setting left as None is chosen automatically, to suit the time budget, corpus and machine.
    """

    minutes: Annotated[
        Number, Flag("M", "Finish in M minutes. More time gives a better model. Default: 1.")
    ] = between(None, 0.01, 100_000)
    steps: Annotated[
        Whole,
        Flag("N", "Train for N steps instead of a time. With --seed, the run repeats exactly."),
    ] = between(None, 1, 1_000_000_000)
    seed: Annotated[Whole, SEED_FLAG] = between(None, 0, MAX_SEED)
    copying: Annotated[
        bool | None,
        Flag(
            None, "Teach the model to copy its own earlier text, as large models do. It loops more."
        ),
    ] = Field(default=None, description="true or false")
    pieces: Annotated[Whole, _flag("N", "Learn a vocabulary of N pieces (tokens).")] = between(
        None, 257, 200_000
    )
    layers: Annotated[Whole, _flag("N", "Give the network N transformer blocks.")] = between(
        None, 1, 200
    )
    width: Annotated[
        Whole,
        _flag(
            "N",
            "Set the embedding size, a multiple of 32. The network gets N / 32 attention heads.",
        ),
    ] = Field(
        default=None,
        ge=HEAD_SIZE,
        le=16_384,
        multiple_of=HEAD_SIZE,
        description="32, 64, 96 and so on",
    )
    hidden: Annotated[Whole, _flag("N", "Set the size of the MLP in each block.")] = between(
        None, 16, 65_536
    )
    context: Annotated[Whole, _flag("N", "Let the model see N tokens at once.")] = between(
        None, 4, 32_768
    )
    early_context: Annotated[
        Whole, _flag("N", "Train on shorter windows of N tokens for the first 70 % of the run.")
    ] = between(None, 4, 32_768)
    batch: Annotated[
        Whole, _flag("N", "Train on N windows of text in each step, counted over all processes.")
    ] = between(None, 1, 65_536)
    growing_batch: Annotated[
        bool | None,
        _flag(
            None,
            "Grow the batch from half to 1.5 times its size during the run. On unless you give "
            "--batch.",
        ),
    ] = Field(default=None, description="true or false")
    accumulate: Annotated[Whole, _flag("N", "Split each batch into N parts, to save memory.")] = (
        between(None, 1, 4_096)
    )
    learning_rate: Annotated[
        Number, _flag("X", "Set the learning rate of the blocks, which Muon trains.")
    ] = between(None, 1e-6, 10)
    embedding_rate: Annotated[
        Number, _flag("X", "Set the learning rate of the embedding, which AdamW trains.")
    ] = between(None, 1e-6, 10)
    weight_decay: Annotated[
        Number, _flag("X", "Set the weight decay, which pulls the weights towards 0.")
    ] = between(None, 0.0, 10)
    dropout: Annotated[
        Number, _flag("X", "Drop this fraction of the activations while training.")
    ] = between(None, 0.0, 0.9)
    split_pieces: Annotated[
        Number,
        _flag(
            "X",
            "Split this fraction of the pieces in two, which makes the text harder to memorise.",
        ),
    ] = between(None, 0.0, 1)
    look_ahead: Annotated[
        Number,
        _flag(
            "X",
            "Early in the run, also learn to predict the piece after next, with weight X. 0 "
            "turns this off.",
        ),
    ] = between(None, 0.0, 0.5)
    max_passes: Annotated[Number, _flag("X", "Stop after X passes over DATA.")] = between(
        None, 0.01, 1_000_000
    )
    lora_rank: Annotated[
        Whole, _flag("N", "Set the rank of LoRA, when --from names a pretrained model.")
    ] = between(None, 1, 1_024)
