"""The generation loop: score, apply the samplers, draw a piece, append it, and repeat."""

from collections.abc import Iterator

from tokenwheel.decoding.chain import Chain
from tokenwheel.decoding.draw import draw
from tokenwheel.decoding.sequences import Sequences
from tokenwheel.decoding.step import Step


def generate(sequences: Sequences, chain: Chain) -> Iterator[Step]:
    """Writes several texts side by side, and yields a Step for each piece that it adds."""
    while texts := sequences.texts:
        logits = sequences.scores()  # (texts, vocabulary)
        probs, cuts = chain.apply(logits, texts)
        ids, landings = draw(probs, [text.rng for text in texts])
        shown = sequences.append(ids, probs)

        for row, text in enumerate(texts):
            yield Step(
                sample=text.number,
                seed=text.start.seed,
                token_id=ids[row],
                text=shown[row],
                finish_reason=text.finish_reason,
                landing=landings[row],
                scores=logits[row],
                shares=probs[row],
                cuts=cuts[row],
            )
        sequences.select([row for row, text in enumerate(texts) if not text.finish_reason])
