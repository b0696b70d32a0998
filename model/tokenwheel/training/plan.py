"""A recipe with nothing left to choose."""

from dataclasses import dataclass

from tokenwheel.errors import InputError
from tokenwheel.network.shape import Shape
from tokenwheel.recipe import HEAD_SIZE


@dataclass(frozen=True)
class Plan:
    """The fields of Recipe. Exactly one of `minutes` and `steps` is set."""

    minutes: float | None
    steps: int | None
    seed: int
    pieces: int
    layers: int
    width: int
    hidden: int
    context: int
    early_context: int
    batch: int
    accumulate: int
    learning_rate: float
    embedding_rate: float
    weight_decay: float
    dropout: float
    split_pieces: float
    max_passes: float | None
    copying: bool = False
    lora_rank: int | None = None  # only where a pretrained model is fine-tuned

    def __post_init__(self) -> None:
        if self.early_context > self.context:
            raise InputError(f"early_context is more than the context of {self.context}. Lower it.")

    @property
    def shape(self) -> Shape:
        return Shape(self.pieces, self.context, self.layers, self.width, self.hidden, HEAD_SIZE)

    @property
    def step_tokens(self) -> int:
        return self.batch * self.context
