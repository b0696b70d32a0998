"""Trains each token's embedding as a sum of vectors that depend on the token's spelling.

Similarly spelled tokens share vectors, so a rare token learns from common ones. Only the sum is
stored in the network.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

MAX_SPELLED_PIECES = 8_192  # beyond this, the table of parts costs more time than it is worth
FUSED_DEVICES = "cpu", "cuda"  # on MPS, older torch has no embedding_bag


def spelling_parts(pieces: Sequence[bytes]) -> Tensor:
    """Returns the indices of the vectors that are summed to make each token's embedding.

    The result has the shape (tokens, parts). Each token has one vector of its own. Its other
    vectors are shared with tokens that are the same word, such as " King" and "king", or that begin
    or end with the same bytes.
    """
    if len(pieces) > MAX_SPELLED_PIECES:
        return torch.arange(len(pieces))[:, None]
    rows: dict[tuple[int, object], int] = {}
    parts = []
    for id_, piece in enumerate(pieces):
        word = piece.lstrip(b" ").lower()
        features = id_, word, piece[:1], piece[:2], piece[-1:], piece[-2:]
        parts.append([rows.setdefault(feature, len(rows)) for feature in enumerate(features)])
    return torch.tensor(parts)


class SpelledEmbedding:
    """Computes each token's embedding as a scaled sum of trainable vectors, the rows of `table`.

    One vector belongs to the token alone. The others stand for features of its spelling, such as
    its last two bytes, and are used by every token with that feature.
    """

    def __init__(self, embedding: Tensor, pieces: Sequence[bytes]) -> None:
        self.embedding = embedding
        self.fused = embedding.device.type in FUSED_DEVICES
        self.parts = spelling_parts(pieces).to(embedding.device)
        self.part_scale = self.parts.shape[1] ** -0.5
        self.table = embedding.new_zeros(int(self.parts.max()) + 1, embedding.shape[1])
        self.table[self.parts[:, 0]] = embedding.detach() / self.part_scale
        self.rows, order = self.parts.flatten().sort(stable=True)
        self.users = order // self.parts.shape[1]  # the tokens that use row 0, then row 1, …
        all_rows = torch.arange(len(self.table), device=embedding.device)
        self.first_user = torch.searchsorted(self.rows, all_rows)

    def table_gradient(self, embedding_gradient: Tensor) -> Tensor:
        """Returns the table's gradient, apart from a constant factor that Adam would cancel."""
        if self.fused:
            return functional.embedding_bag(
                self.users, embedding_gradient, self.first_user, mode="sum"
            )
        return torch.zeros_like(self.table).index_add_(0, self.rows, embedding_gradient[self.users])

    def update_embedding(self) -> None:
        if self.fused:
            sums = functional.embedding_bag(self.parts, self.table, mode="sum")
        else:
            sums = self.table[self.parts].sum(dim=1)
        torch.mul(sums, self.part_scale, out=self.embedding.data)
