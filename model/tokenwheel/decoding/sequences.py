"""The texts of one batch, with what the model has cached of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.decoding.windows import window_start
from tokenwheel.protocol import Floats, InferenceBatch, Model

# The ids that the model has yet to read, the position of the first, and their slot.
Unread = tuple[Sequence[int], int, int]


@dataclass(slots=True)
class _Slot:
    """A text's place in the cache."""

    index: int
    opening: int  # ids at the start of the text that every window begins with
    skipped: int | None = None  # ids left out of the window that it holds; None while it is empty


class Sequences:
    def __init__(self, model: Model, texts: Sequence[Text]) -> None:
        self.model = model
        self.texts = list(texts)
        self.slots = [_Slot(row, model.opening_length(text.ids)) for row, text in enumerate(texts)]
        longest = max(len(text.start.prompt) + text.max_count for text in texts)
        self.cache = model.network.new_cache(len(texts), min(longest, model.network.context))
        if len({text.ids.tobytes() for text in texts}) < len(texts):
            self._share_prompts()

    def _share_prompts(self) -> None:
        """Reads each prompt only once, and leaves its last token to each text that has it."""
        readers: dict[tuple[int, ...], int] = {}  # ids → the slot that reads them
        copies: dict[int, int] = {}  # another slot → that one
        for ids, _, slot in self.unread():
            if len(ids) > 1 and (reader := readers.setdefault(tuple(ids[:-1]), slot)) != slot:
                copies[slot] = reader
        if readers:
            self._read([(ids, 0, slot) for ids, slot in readers.items()])
            self.model.network.copy_slots(self.cache, list(copies.values()), list(copies))

    def scores(self) -> Floats:
        """The logits of each text's next token: (texts, vocabulary)."""
        unread = self.unread()
        going_on = [row for row, (_, position, _) in enumerate(unread) if position > 0]
        if len(going_on) in (0, len(unread)):
            return self._read(unread)
        # Two calls, so that rows with one new token are not padded to the length of a whole window.
        afresh = [row for row, (_, position, _) in enumerate(unread) if position == 0]
        parts = [self._read([unread[row] for row in rows]) for rows in (going_on, afresh)]
        return np.concatenate(parts)[np.argsort(going_on + afresh)]

    def append(self, ids: Sequence[int], probs: Floats) -> list[str]:
        """Gives each text its drawn token. Returns what each can now show."""
        return [text.append(ids[row], probs[row, ids[row]]) for row, text in enumerate(self.texts)]

    def select(self, rows: Sequence[int]) -> None:
        """Goes on with these rows, in this order. One that is named again is forked."""
        dropped = set(range(len(self.texts))).difference(rows)
        free = [self.slots[row].index for row in sorted(dropped)]
        texts = []
        slots = []
        copies: dict[int, int] = {}  # a fork's slot → its original's
        taken = set()
        for row in rows:
            text = self.texts[row]
            slot = self.slots[row]
            if row in taken:
                text = text.clone()
                slot = _Slot(free.pop(), slot.opening, slot.skipped)
                copies[slot.index] = self.slots[row].index
            taken.add(row)
            texts.append(text)
            slots.append(slot)
        if copies:
            self.model.network.copy_slots(self.cache, list(copies.values()), list(copies))
        self.texts = texts
        self.slots = slots

    def unread(self) -> list[Unread]:
        """What the model must now read of each text, as the rows of an InferenceBatch."""
        return list(map(self._unread, self.texts, self.slots))

    def _unread(self, text: Text, slot: _Slot) -> Unread:
        context = self.model.network.context
        skipped = window_start(len(text.start.prompt), len(text.ids), context, slot.opening)
        if skipped == slot.skipped:
            return text.ids[-1:], len(text.ids) - 1 - skipped, slot.index
        slot.skipped = skipped
        return text.ids[: slot.opening] + text.ids[slot.opening + skipped :], 0, slot.index

    def _read(self, unread: list[Unread]) -> Floats:
        batch = InferenceBatch.of(*zip(*unread, strict=True))
        return self.model.without_gaps(self.model.network.next_scores(batch, self.cache))
