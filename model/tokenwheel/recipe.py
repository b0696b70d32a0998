"""How to train. Each field is a key of a recipe file, a flag and an argument of `tw.train`."""

from typing import Annotated

from pydantic import Field

from tokenwheel.settings import MAX_SEED, Flag, Settings, between

HEAD_SIZE = 32
Whole = int | None
Number = float | None


def _flag(metavar: str | None, help_: str) -> Flag:
    return Flag(metavar, help_, "The recipe (what is left out is chosen for you)")


class Recipe(Settings):
    """Whatever is left out is chosen from the time, the corpus and the machine."""

    minutes: Annotated[Number, Flag("M", "Time for the whole command. Default: 1.")] = between(
        None, 0.01, 100_000
    )
    steps: Annotated[Whole, Flag("N", "Train this many steps instead, repeatably.")] = between(
        None, 1, 1_000_000_000
    )
    seed: Annotated[Whole, Flag("S", "Repeats a run. Default: one is drawn and shown.")] = between(
        None, 0, MAX_SEED
    )
    copying: Annotated[
        bool | None, Flag(None, "Plant a circuit that copies: loops feed themselves.")
    ] = Field(default=None, description="true or false")
    pieces: Annotated[Whole, _flag("N", "The size of the vocabulary.")] = between(
        None, 257, 200_000
    )
    layers: Annotated[Whole, _flag("N", "Blocks in the network.")] = between(None, 1, 200)
    width: Annotated[Whole, _flag("N", "A multiple of 32.")] = Field(
        default=None,
        ge=HEAD_SIZE,
        le=16_384,
        multiple_of=HEAD_SIZE,
        description="32, 64, 96 and so on",
    )
    hidden: Annotated[Whole, _flag("N", "The width of the MLP.")] = between(None, 16, 65_536)
    context: Annotated[Whole, _flag("N", "Tokens seen at once.")] = between(None, 4, 32_768)
    early_context: Annotated[Whole, _flag("N", "The same, early on.")] = between(None, 4, 32_768)
    batch: Annotated[Whole, _flag("N", "Windows a step, over all processes.")] = between(
        None, 1, 65_536
    )
    growing_batch: Annotated[
        bool | None, _flag(None, "From 0.5 to 1.5 times the batch. On unless that is named.")
    ] = Field(default=None, description="true or false")
    accumulate: Annotated[Whole, _flag("N", "Take a batch in N parts.")] = between(None, 1, 4_096)
    learning_rate: Annotated[Number, _flag("X", "Muon's, for blocks.")] = between(None, 1e-6, 10)
    embedding_rate: Annotated[Number, _flag("X", "AdamW's, for the embedding.")] = between(
        None, 1e-6, 10
    )
    weight_decay: Annotated[Number, _flag("X", "Pulls weights towards 0.")] = between(None, 0.0, 10)
    dropout: Annotated[Number, _flag("X", "Share of activations dropped.")] = between(
        None, 0.0, 0.9
    )
    split_pieces: Annotated[Number, _flag("X", "Share of pieces split in two.")] = between(
        None, 0.0, 1
    )
    look_ahead: Annotated[
        Number, _flag("X", "Early share of loss on the piece after next; 0 is off.")
    ] = between(None, 0.0, 0.5)
    max_passes: Annotated[Number, _flag("X", "Stop after X passes over DATA.")] = between(
        None, 0.01, 1_000_000
    )
    lora_rank: Annotated[Whole, _flag("N", "LoRA's rank, for a pretrained --from.")] = between(
        None, 1, 1_024
    )
