import itertools

import numpy as np
import pytest
import safetensors.torch
import torch

import tokenwheel as tw
from support import TINY
from tokenwheel.network.gpt import GPT, attend_causally, starting_embedding
from tokenwheel.network.shape import Shape
from tokenwheel.store import reading
from tokenwheel.training.gpt import copying
from tokenwheel.training.gpt.objective import Objective

SMALLEST = TINY | {"layers": 2, "width": 96, "context": 64, "copying": True}


def attention_of(network, ids):
    """(layers, heads, time, time)"""
    shares = []

    def attend(layer, queries, keys, values):
        positions = torch.eye(len(ids)).expand(1, queries.shape[1], -1, -1)
        shares.append(attend_causally(layer, queries, keys, positions)[0])
        return attend_causally(layer, queries, keys, values)

    with torch.no_grad():
        network(torch.tensor([ids]), attend=attend)
    return torch.stack(shares)


@pytest.mark.parametrize("context", [64, 256, 1024])
def test_the_planted_heads_look_back_and_find_what_followed_last_time(context):
    network = GPT(Shape(2000, context, 2, 96, 32))
    network.embedding.data = starting_embedding(2000, 96, torch.Generator().manual_seed(0))
    circuit = copying.Circuit(network)
    circuit.plant()
    circuit.write_frozen()
    phrase = list(range(100, 120))
    ids = [*range(200, 200 + context - 40), *phrase, *phrase]
    shares = attention_of(network, ids)
    fading = (1 - copying.FADE) * copying.FADE ** torch.arange(5)
    torch.testing.assert_close(shares[0, 0, -1, -5:].flip(0), fading, rtol=0, atol=0.01)
    for place in range(context - 15, context):
        assert shares[1, 0, place].argmax() == place - len(phrase) + 1


def test_a_short_run_learns_loops_that_feed_themselves(folder):
    tw.train("manual", out="m", steps=400, **SMALLEST | {"context": 256, "pieces": None})
    planted, plain = (tw.reinforce(name, copies=4).copies for name in ("m", folder))
    assert planted[3].probability > planted[0].probability + 0.15
    assert plain[3].probability < plain[0].probability + 0.05


def test_the_circuit_is_held_through_dropout_and_further_training(corpus, tmp_path):
    tw.train(corpus, out="a", steps=20, dropout=0.3, **SMALLEST)
    tw.train(corpus, out="b", steps=20, from_model="a")
    shares = attention_of(reading.read_model(tmp_path / "b").network, list(range(30)))
    assert shares[0, 0, -1, -1] == pytest.approx(1 - copying.FADE, abs=0.01)
    embedding = safetensors.torch.load_file("b/model.safetensors")["model.embed_tokens.weight"]
    assert not embedding[:, copying.TRAIL].any()


def test_dropout_spares_the_circuit():
    objective = Objective(GPT(Shape(300, 8, 2, 96, 32)), dropout=0.5, never_dropped=33)
    starts = objective.draw_masks(50, np.random.default_rng(0))
    masks = torch.stack(list(objective._masks(starts, 8)))
    assert (masks[..., :33] == 1).all() and (masks[..., 33:] == 0).any(dim=(1, 2)).all()


def pasted(fraction, windows, width=96):
    """The windows that change. Each has 64 different pieces, of which every eighth is a comma."""
    pieces = [b"," if id_ % 8 == 7 else b" word" for id_ in range(64)]
    ids = np.tile(np.arange(64), (windows, 1))
    copying.Repeats(pieces, Shape(64, 64, 3, width, 32)).paste(
        ids, fraction, np.random.default_rng(0)
    )
    return [row for row in ids.tolist() if row != list(range(64))]


def test_a_pasted_window_is_its_own_text_with_one_whole_phrase_repeated():
    windows = pasted(0, 200)
    assert 60 < len(windows) < 110
    for window in windows:
        jumps = [pair for pair in itertools.pairwise(window) if pair[1] != pair[0] + 1]
        ((last, first),) = set(jumps)
        assert len(jumps) <= 3 and first % 8 == 0 and last % 8 == 7 and last - first < 24


def test_repeats_thin_out_towards_the_end_and_more_so_for_a_large_model():
    assert len(pasted(1, 2000, width=256)) < 10 < len(pasted(1, 2000)) < 70
    assert len(pasted(0.3, 2000)) > 700


def test_copying_refuses_what_has_no_room_for_it(corpus, folder):
    for change in ({"layers": 1}, {"width": 64}, {"context": 8}, {"context": 20_000}):
        with pytest.raises(tw.InputError, match=r"copying.* needs"):
            tw.train(corpus, out="m", steps=1, **SMALLEST | change)
    with pytest.raises(tw.InputError, match="in a new model"):
        tw.train(corpus, out="m", steps=1, copying=True, from_model=folder)
