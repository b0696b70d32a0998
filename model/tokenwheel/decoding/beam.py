"""Beam search: instead of spinning, keep the few likeliest texts at each step.

It gives the ids of transformers' beam search at its default `early_stopping=False`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tokenwheel.decoding.chain import Chain, require_usable
from tokenwheel.decoding.logprobs import log_softmax, top_ids
from tokenwheel.decoding.sequences import Sequences
from tokenwheel.decoding.step import Rival, Step
from tokenwheel.decoding.texts import Text
from tokenwheel.decoding.windows import rows_along
from tokenwheel.errors import SettingError
from tokenwheel.protocol import Floats, Model

SHOWN_IDS = 12  # of each rival in a trace


@dataclass(frozen=True, eq=False, repr=False)
class Beam:
    """A text as its last token and the beam that it grew from."""

    parent: "Beam | None" = None
    id: int = -1
    total: float = 0.0  # the summed log-probabilities
    length: int = 0
    ended: bool = False

    def path(self, most: int | None = None) -> list["Beam"]:
        """The beams that led here, the earliest first."""
        path: list[Beam] = []
        beam = self
        while beam.parent and len(path) != most:
            path.append(beam)
            beam = beam.parent
        return path[::-1]


class Search:
    """The beams of one prompt."""

    def __init__(self, width: int, length_penalty: float, keep_rounds: bool) -> None:
        self.width = width
        self.length_penalty = length_penalty
        # All begin as the prompt, so only one may count.
        self.running = [Beam()] + [Beam(total=-np.inf)] * (width - 1)
        self.finished: list[Beam] = []
        self.rounds: list[list[Beam]] | None = [] if keep_rounds else None

    def score(self, beam: Beam) -> float:
        return float(beam.total / beam.length**self.length_penalty)

    def advance(self, logprobs: Floats, texts: Sequence[Text]) -> list[int]:
        """Extends the beams. Returns the row that each new one grew from; none, once it is over."""
        totals = logprobs + np.array([[beam.total] for beam in self.running])
        spare = max(2, 1 + len(texts[0].endings))  # so that enough go on, however many end
        going_on: list[Beam] = []
        ended: list[Beam] = []
        rows = []
        for rank, index in enumerate(top_ids(totals.ravel(), spare * self.width)):
            row, id_ = divmod(index, totals.shape[1])
            ends = texts[row].would_end(id_)
            beam = Beam(self.running[row], id_, float(totals[row, id_]), texts[row].count + 1, ends)
            if ends and rank < self.width:
                ended.append(beam)
            elif not ends and len(going_on) < self.width:
                going_on.append(beam)
                rows.append(row)
        self.finished = sorted(self.finished + ended, key=self.score, reverse=True)[: self.width]
        if self.rounds is not None:
            self.rounds.append(sorted(going_on + ended, key=lambda beam: -beam.total))
        if not going_on or not self._may_improve(going_on[0]):
            return []
        missing = self.width - len(going_on)  # where the rules leave few tokens
        self.running = going_on + [Beam(id=going_on[0].id, total=-np.inf)] * missing
        return rows + [rows[0]] * missing

    def _may_improve(self, best: Beam) -> bool:
        return len(self.finished) < self.width or self.score(best) > self.score(self.finished[-1])


def beam_search(model: Model, texts: Sequence[Text], chain: Chain) -> Iterator[Step | None]:
    """Yields None after each round of the search, and then the steps of the texts that won."""
    width = chain.sampling.num_beams
    by_prompt = {(tuple(text.ids), text.owed): text for text in texts}
    searches = {
        prompt: Search(width, chain.sampling.length_penalty, chain.explain) for prompt in by_prompt
    }
    sequences = Sequences(
        model, [text.clone() for text in by_prompt.values() for _ in range(width)]
    )
    active = list(searches.values())
    while active:
        logits = sequences.scores()
        require_usable(logits)
        logprobs = chain.logits(log_softmax(logits), sequences.texts)
        rows = []
        going_on = []
        for number, search in enumerate(active):
            own = slice(number * width, (number + 1) * width)
            if parents := search.advance(logprobs[own], sequences.texts[own]):
                rows += [own.start + parent for parent in parents]
                going_on.append(search)
        active = going_on
        sequences.select(rows)
        beams = [beam for search in active for beam in search.running]
        for text, beam in zip(sequences.texts, beams, strict=True):
            text.append(beam.id)
        yield None
    for text in texts:
        yield from _steps(model, text, searches[tuple(text.ids), text.owed])


def _steps(model: Model, text: Text, search: Search) -> Iterator[Step]:
    """The steps of a finished beam. Nothing was drawn, so each token has the whole wheel."""
    if text.start.rank >= len(search.finished):
        raise SettingError(
            "num_beams", f"The rules leave only {len(search.finished)} texts. Ask for fewer."
        )
    path = search.finished[text.start.rank].path()
    all_scores = rows_along(model, text.ids.tolist(), [beam.id for beam in path])
    for number, (beam, scores) in enumerate(zip(path, all_scores, strict=True)):
        shown = text.append(beam.id)
        shares = np.zeros(len(scores))
        shares[beam.id] = 1
        rivals = [
            Rival(
                [each.id for each in rival.path(SHOWN_IDS)], rival.total, rival.ended, rival is beam
            )
            for rival in (search.rounds[number] if search.rounds else ())
        ]
        yield Step(
            sample=text.number,
            seed=text.start.seed,
            token_id=beam.id,
            text=shown,
            finish_reason=text.finish_reason,
            landing=0.5,
            scores=scores,
            shares=shares,
            rivals=rivals,
        )
        if text.finish_reason:  # a loop ends it early
            return
