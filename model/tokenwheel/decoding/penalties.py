"""The rules that look back at the text. They change the scores before the wheel is built."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import numpy as np

from tokenwheel.decoding.rules import Sampling
from tokenwheel.language_model import Floats


def has_penalties(sampling: Sampling) -> bool:
    return bool(
        sampling.repetition_penalty != 1
        or sampling.no_repeat_ngram_size
        or sampling.presence_penalty
        or sampling.frequency_penalty
    )


class Penalties:
    """One sample's memory. The work for a step does not grow with the length of the text."""

    def __init__(self, sampling: Sampling, prompt: Sequence[int], written: Sequence[int]) -> None:
        self.sampling = sampling
        self.seen: set[int] = set()
        self.written: Counter[int] = Counter()
        self.recent: deque[int] = deque(maxlen=max(0, sampling.no_repeat_ngram_size - 1))
        self.followers: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for id_ in (*prompt, *written):
            self.note(id_)
        self.written = Counter(written)  # OpenAI's two penalties do not count the prompt

    def note(self, id_: int) -> None:
        self.seen.add(id_)
        self.written[id_] += 1
        if len(self.recent) == self.sampling.no_repeat_ngram_size - 1:
            self.followers[tuple(self.recent)].add(id_)
        self.recent.append(id_)

    def apply(self, scores: Floats) -> Floats:
        scores, sampling = scores.astype(np.float64), self.sampling
        if (penalty := sampling.repetition_penalty) != 1:
            seen = list(self.seen)
            scores[seen] = np.where(
                scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty
            )
        if sampling.presence_penalty or sampling.frequency_penalty:
            times = np.fromiter(self.written.values(), np.float64)
            scores[list(self.written)] -= (
                sampling.presence_penalty + sampling.frequency_penalty * times
            )
        scores[list(self.followers.get(tuple(self.recent), ()))] = -np.inf
        return scores
