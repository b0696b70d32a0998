"""Prompt lookup decoding: a large model scores several tokens in one pass where a text repeats.

Reading the weights takes most of a pass, so a few more tokens add little. The next tokens are
guessed from where the latest ones stood before, and are scored together with the last real token.
Each token is still drawn from its own logits, in turn, so a seed gives the same text either way.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tokenwheel.decoding.sequences import Sequences, Unread
from tokenwheel.decoding.texts import Text
from tokenwheel.protocol import Floats, InferenceBatch, Ints, Model

# The number of tokens to guess, by how many of the latest tokens match an earlier place. After a
# short match, most guesses fail. With the real token, each number fills one of the kernels' tiles.
GUESSES_BY_MATCH = 0, 0, 1, 3, 3, 3, 5

# Takes a batch and a cache, and returns the logits after every id: (rows, time, vocabulary).
Scorer = Callable[[InferenceBatch, Any], Floats]


def guess(ids: Ints) -> list[int]:
    """Guesses the next tokens: those that followed the longest earlier match of the last ids."""
    places = np.arange(len(ids))  # where the token after a match would be
    match = 0
    for back in range(1, min(len(ids), len(GUESSES_BY_MATCH))):
        longer = places[places >= back]
        longer = longer[ids[longer - back] == ids[-back]]
        if not len(longer):
            break
        places = longer
        match = back
    # If the match is too near the end to supply them all, the guesses repeat cyclically.
    guesses: list[int] = np.resize(ids[places[-1] :], GUESSES_BY_MATCH[match]).tolist()
    return guesses


class GuessingSequences(Sequences):
    """Guesses only while there is one text. Several texts already share the cost of each pass."""

    def __init__(self, model: Model, texts: Sequence[Text], scores_after_each: Scorer) -> None:
        self._scores_after_each = scores_after_each
        self._ahead: deque[tuple[int, Floats]] = deque()  # each guess, and the logits after it
        super().__init__(model, texts)

    def _read(self, unread: list[Unread]) -> Floats:
        ids, position, slot = unread[0]
        if len(self.texts) > 1 or position == 0:
            self._ahead.clear()
            return super()._read(unread)
        if not self._ahead or self._ahead[0][0] != ids[0]:
            self._score_ahead(ids[0], position, slot)
        _, logits = self._ahead.popleft()
        return logits[None].copy()  # A view would keep the whole pass's logits alive.

    def _score_ahead(self, id_: int, position: int, slot: int) -> None:
        (text,) = self.texts
        room = min(self.model.network.context - position, text.max_count - text.count)
        ids = [id_, *guess(np.array(text.ids[-text.look_back :]))][:room]
        # A wrong guess needs no undoing, because the next token overwrites it in the cache.
        batch = InferenceBatch.of([ids], [position], [slot])
        logits = self.model.mask_unused_ids(self._scores_after_each(batch, self.cache)[0])
        self._ahead = deque(zip(ids, logits, strict=True))
