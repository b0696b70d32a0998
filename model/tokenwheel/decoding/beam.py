"""Beam search, which keeps the few likeliest texts at each step instead of sampling.

It gives the same ids as the beam search of transformers with its default `early_stopping=False`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tokenwheel.decoding.chain import Chain, require_usable
from tokenwheel.decoding.logprobs import log_softmax, top_ids
from tokenwheel.decoding.sequences import Sequences
from tokenwheel.decoding.step import Candidate, Step
from tokenwheel.decoding.texts import Text
from tokenwheel.decoding.windows import logits_by_token
from tokenwheel.errors import SettingError
from tokenwheel.protocol import Floats, Model

SHOWN_IDS = 12  # how many of a candidate's last tokens a trace shows


@dataclass(frozen=True, eq=False, repr=False)
class Beam:
    """A candidate text, stored as its last token and a link to the beam that it extends."""

    parent: "Beam | None" = None
    id: int = -1
    total: float = 0.0  # the summed log-probabilities
    length: int = 0
    ended: bool = False

    def path(self, most: int | None = None) -> list["Beam"]:
        """Returns this beam and its ancestors, earliest first. `most` keeps only the last few."""
        path: list[Beam] = []
        beam = self
        while beam.parent and len(path) != most:
            path.append(beam)
            beam = beam.parent
        return path[::-1]


class Search:
    def __init__(self, width: int, length_penalty: float, keep_rounds: bool) -> None:
        self.width = width
        self.length_penalty = length_penalty
        # All the beams start out equal. A total of -inf keeps the copies from being extended.
        self.running = [Beam()] + [Beam(total=-np.inf)] * (width - 1)
        self.finished: list[Beam] = []
        self.rounds: list[list[Beam]] | None = [] if keep_rounds else None

    def score(self, beam: Beam) -> float:
        return float(beam.total / beam.length**self.length_penalty)

    def advance(self, logprobs: Floats, texts: Sequence[Text]) -> list[int]:
        """Extends the beams by one token, given each one's next-token log-probabilities.

        Returns the index of each new beam's parent, or an empty list when the search has finished.
        """
        totals = logprobs + np.array([[beam.total] for beam in self.running])
        # Consider enough candidates that `width` of them continue, however many end.
        per_beam = max(2, 1 + len(texts[0].endings))
        continuing: list[Beam] = []
        ended: list[Beam] = []
        rows = []
        for rank, index in enumerate(top_ids(totals.ravel(), per_beam * self.width)):
            row, id_ = divmod(index, totals.shape[1])
            ends = texts[row].would_end(id_)
            beam = Beam(self.running[row], id_, float(totals[row, id_]), texts[row].count + 1, ends)
            if ends and rank < self.width:
                ended.append(beam)
            elif not ends and len(continuing) < self.width:
                continuing.append(beam)
                rows.append(row)
        self.finished = sorted(self.finished + ended, key=self.score, reverse=True)[: self.width]
        if self.rounds is not None:
            self.rounds.append(sorted(continuing + ended, key=lambda beam: -beam.total))
        if not continuing or not self._may_improve(continuing[0]):
            return []
        missing = self.width - len(continuing)  # The rules may have left too few tokens.
        self.running = continuing + [Beam(id=continuing[0].id, total=-np.inf)] * missing
        return rows + [rows[0]] * missing

    def _may_improve(self, best: Beam) -> bool:
        return len(self.finished) < self.width or self.score(best) > self.score(self.finished[-1])


def beam_search(model: Model, texts: Sequence[Text], chain: Chain) -> Iterator[Step | None]:
    """Runs a beam search, and then yields a Step for each token of the best texts.

    During the search it yields None after each round, so that the caller can do other work.
    """
    width = chain.sampling.num_beams
    by_prompt = {(tuple(text.ids), text.forced_prefix): text for text in texts}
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
        continuing = []
        for number, search in enumerate(active):
            own = slice(number * width, (number + 1) * width)
            if parents := search.advance(logprobs[own], sequences.texts[own]):
                rows += [own.start + parent for parent in parents]
                continuing.append(search)
        active = continuing
        sequences.select(rows)
        beams = [beam for search in active for beam in search.running]
        for text, beam in zip(sequences.texts, beams, strict=True):
            text.append(beam.id)
        yield None
    for text in texts:
        yield from _steps(model, text, searches[tuple(text.ids), text.forced_prefix])


def _steps(model: Model, text: Text, search: Search) -> Iterator[Step]:
    """Yields the steps of a finished beam. Nothing was sampled, so each token has probability 1."""
    if text.start.rank >= len(search.finished):
        raise SettingError(
            "num_beams", f"The rules leave only {len(search.finished)} texts. Ask for fewer."
        )
    path = search.finished[text.start.rank].path()
    rows = logits_by_token(model, text.ids.tolist(), [beam.id for beam in path])
    for number, (beam, logits) in enumerate(zip(path, rows, strict=True)):
        shown = text.append(beam.id)
        probs = np.zeros(len(logits))
        probs[beam.id] = 1
        candidates = [
            Candidate(
                [each.id for each in other.path(SHOWN_IDS)], other.total, other.ended, other is beam
            )
            for other in (search.rounds[number] if search.rounds else ())
        ]
        yield Step(
            sample=text.number,
            seed=text.start.seed,
            token_id=beam.id,
            text=shown,
            finish_reason=text.finish_reason,
            landing=0.5,
            scores=logits,
            shares=probs,
            candidates=candidates,
        )
        if text.finish_reason:  # `stop_on_loop` can end the text before the beam ends.
            return
