import numpy as np
import pytest
import torch

import tokenwheel as tw
from support import ListTokenizer, random_network, require_kernels
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import logits_by_window, window_start
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.network.shape import Shape
from tokenwheel.protocol import InferenceBatch
from tokenwheel.store.own import as_model

SHAPE = Shape(pieces=61, context=70, layers=2, width=64, hidden=96)


@pytest.fixture(params=["torch", "kernels"])
def both(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setenv("TOKENWHEEL_KERNELS", "0")
    else:
        require_kernels()
    network = random_network(SHAPE).requires_grad_(False)
    model = as_model("random", network, ListTokenizer([chr(65 + i) for i in range(61)]), [])
    assert isinstance(model.network, NativeInference) == (request.param == "kernels")
    return network, model


def unequal_starts():
    luck = np.random.default_rng(0)
    return [Start(luck.integers(61, size=size).tolist(), size) for size in (1, 9, 55, 70, 100)]


def test_cached_scores_equal_a_full_pass_far_past_the_context(both):
    network, model = both
    starts = unequal_starts()
    texts = [list(start.prompt) for start in starts]
    for step in steps(model, starts, tw.Sampling(), 120):
        ids = texts[step.sample]
        window = ids[window_start(len(starts[step.sample].prompt), len(ids), SHAPE.context) :]
        np.testing.assert_allclose(step.scores, network(torch.tensor([window]))[0, -1], atol=1e-4)
        ids.append(step.token_id)


def test_a_seed_gives_the_same_text_alone_and_in_a_batch(both):
    _, model = both
    starts, stop = unequal_starts(), ["AB", "CD", "EF", "GH", "IJ", "KL", "MN"]
    together = list(steps(model, starts, tw.Sampling(temperature=2), 400, stop))
    lengths = set()
    for number, start in enumerate(starts):
        alone = [
            step.token_id for step in steps(model, [start], tw.Sampling(temperature=2), 400, stop)
        ]
        assert alone == [step.token_id for step in together if step.sample == number]
        lengths.add(len(alone))
    assert len(lengths) > 1 and max(lengths) > 3 * SHAPE.context


def test_scoring_a_given_text_uses_generations_windows(both):
    _, model = both
    for start in unequal_starts():
        made = list(steps(model, [start], tw.Sampling(), 100))
        seen = logits_by_window(model, start.prompt, [step.token_id for step in made])
        np.testing.assert_allclose(np.concatenate(list(seen)), [s.scores for s in made], atol=1e-4)


def test_a_slot_can_be_read_again_from_an_earlier_position(both):
    network, model = both
    cache = model.network.new_cache(1, 20)
    model.network.next_scores(InferenceBatch.of([range(18)], [0], [0]), cache)
    scores = model.network.next_scores(InferenceBatch.of([[40, 41]], [3], [0]), cache)
    np.testing.assert_allclose(scores, network(torch.tensor([[0, 1, 2, 40, 41]]))[:, -1], atol=1e-4)
