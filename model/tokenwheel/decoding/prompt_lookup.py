"""Prompt lookup decoding, which speeds up a large model where a text repeats itself.

The next tokens are guessed by finding the latest tokens earlier in the text, and copying what
followed there. One forward pass then scores the last real token and the guesses. This costs little
extra, because most of a pass is spent reading the weights. Each token is still sampled in turn from
its own logits, so a seed gives the same text with or without guessing.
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
    """Guesses the next tokens, by copying what followed an earlier occurrence of the last few ids.

    It uses the longest match that it finds, and guesses more tokens after a longer match.
    """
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
    """A batch that guesses the next few tokens from earlier text, and scores them in one pass.

    It guesses only while it holds a single text, because several texts already share a pass's cost.
    """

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
