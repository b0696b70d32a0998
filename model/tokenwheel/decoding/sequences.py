"""Runs the model on a batch of growing texts, and manages their key/value cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.decoding.windows import window_start
from tokenwheel.protocol import Floats, InferenceBatch, Model

# The ids of one text that are not cached yet, the position of the first, and the text's slot.
Unread = tuple[Sequence[int], int, int]


@dataclass(slots=True)
class _Slot:
    """The part of the key/value cache that belongs to one text."""

    index: int
    opening: int  # how many ids, such as BOS, stay at the start of every window
    skipped: int | None = None  # how many ids the cached window leaves out; None if it is empty


class Sequences:
    """The texts that are being generated together, and their key/value cache."""

    def __init__(self, model: Model, texts: Sequence[Text]) -> None:
        self.model = model
        self.texts = list(texts)
        self.slots = [_Slot(row, model.opening_length(text.ids)) for row, text in enumerate(texts)]
        longest = max(len(text.start.prompt) + text.max_count for text in texts)
        self.cache = model.network.new_cache(len(texts), min(longest, model.network.context))
        if len({text.ids.tobytes() for text in texts}) < len(texts):
            self._share_prompts()

    def _share_prompts(self) -> None:
        """Runs the model once on each distinct prompt, and copies the cache to the duplicates."""
        readers: dict[tuple[int, ...], int] = {}  # maps each prompt to the slot that reads it
        copies: dict[int, int] = {}  # maps the slot of each duplicate to that slot
        # The last token is left unread, so that `scores` can return the logits after it.
        for ids, _, slot in self.unread():
            if len(ids) > 1 and (reader := readers.setdefault(tuple(ids[:-1]), slot)) != slot:
                copies[slot] = reader
        if readers:
            self._read([(ids, 0, slot) for ids, slot in readers.items()])
            self.model.network.copy_slots(self.cache, list(copies.values()), list(copies))

    def scores(self) -> Floats:
        """Runs the model, and returns the logits of each text's next token: (texts, vocabulary)."""
        unread = self.unread()
        continuing = [row for row, (_, position, _) in enumerate(unread) if position > 0]
        if len(continuing) in (0, len(unread)):
            return self._read(unread)
        # Two calls, so that rows with one new token are not padded to the length of a whole window.
        restarting = [row for row, (_, position, _) in enumerate(unread) if position == 0]
        parts = [self._read([unread[row] for row in rows]) for rows in (continuing, restarting)]
        return np.concatenate(parts)[np.argsort(continuing + restarting)]

    def append(self, ids: Sequence[int], probs: Floats) -> list[str]:
        """Appends one token to each text, and returns for each the new characters to display."""
        return [text.append(ids[row], probs[row, ids[row]]) for row, text in enumerate(self.texts)]

    def select(self, rows: Sequence[int]) -> None:
        """Keeps only these rows of the batch, in this order.

        A row that is listed more than once is copied, which beam search needs.
        """
        dropped = set(range(len(self.texts))).difference(rows)
        free = [self.slots[row].index for row in sorted(dropped)]
        texts = []
        slots = []
        copies: dict[int, int] = {}  # maps the slot of each copy to the slot of its original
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
        """Returns (ids, start position, cache slot) for each text's uncached tokens.

        That is usually just the last token. At the start, or when the context window has moved, it
        is the whole window. The caller must run the model on the ids, which now count as cached.
        """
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
        return self.model.mask_unused_ids(self.model.network.next_scores(batch, self.cache))
