"""Holds the kernels to the plain code. torch's answers go in a file, so the check needs no torch.

python kernel_check.py --write FILE   asks torch
python kernel_check.py FILE [FOLDER]  checks each variant that runs here, from FOLDER's libraries
"""

import os
import random
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tokenwheel.backend import kernels
from tokenwheel.decoding import samplers
from tokenwheel.decoding.draw import draw
from tokenwheel.kernels import build, linear
from tokenwheel.kernels.boundary import Workspace
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.kernels.library import runnable_variants
from tokenwheel.kernels.muon import MuonMatrix, NativeMuon
from tokenwheel.kernels.sampling import NO_TOKEN, CPenalties, NativeSampler, SamplingParams
from tokenwheel.kernels.training import Masks, NativeLoss
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import rotary_table, weight_shapes
from tokenwheel.protocol import InferenceBatch

# (shape, windows, length): sizes that leave every kind of remainder in the tiles and blocks.
CASES = [
    (Shape(301, 40, 2, 64, 48), 7, 37),
    (Shape(257, 100, 1, 32, 16), 1, 100),
    (Shape(1031, 8, 2, 96, 208), 3, 1),
    (Shape(64, 70, 1, 128, 64, head_size=64), 2, 64),
]
MUON_KINDS = {"qkv": False, "out": True, "gate_up": False, "down": True}
MUON = 0.9, (3.4445, -4.7750, 2.0315), 4
LR, WEIGHT_DECAY = 0.02, 0.3


def inputs(shape, windows, length):
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(len(size) == 1, 0.15, size).astype(np.float32)
        for name, size in weight_shapes(shape).items()
    }
    ids = rng.integers(shape.pieces, size=(windows, length + 1))
    masks = rng.choice(
        np.float32([0, 1.25, 1.25]), (windows, 1 + 2 * shape.layers, length, shape.width)
    )
    return weights, ids, masks


def muon_names(shape):
    return {
        f"blocks.{n}.{kind}": out for n in range(shape.layers) for kind, out in MUON_KINDS.items()
    }


def muon_gradient(weight, step):
    return np.random.default_rng(step).normal(0, 1e-3, weight.shape).astype(np.float32)


def write_reference(path):
    import torch

    from tokenwheel.network.gpt import GPT
    from tokenwheel.training.gpt.muon import Muon

    answers = {}
    for case, (shape, windows, length) in enumerate(CASES):
        weights, ids, masks = inputs(shape, windows, length)
        network = GPT(shape)
        network.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
        ids = torch.tensor(ids)
        answers[f"{case} logits"] = network(ids[:, :-1]).detach()
        logits = network(ids[:, :-1], masks=iter(torch.tensor(masks).transpose(0, 1)))
        losses = torch.nn.functional.cross_entropy(logits.mT, ids[:, 1:], reduction="none")
        losses.mean().backward()
        answers[f"{case} losses"] = losses.detach()
        answers |= {f"{case} d {name}": x.grad for name, x in network.named_parameters()}

        muon = Muon(network)
        muon.kernel = None
        for step in range(2):
            for weight in network.parameters():
                weight.grad = torch.tensor(muon_gradient(weight, step))
            muon.step(LR, WEIGHT_DECAY)
        answers |= {f"{case} muon {name}": x.detach() for name, x in network.named_parameters()}
    np.savez(path, **answers)


def check_training(answers, case):
    shape = CASES[case][0]
    weights, ids, masks = inputs(*CASES[case])
    starts = np.arange(0, masks.size, masks[0, 0].size).reshape(masks.shape[:2])
    kernel = NativeLoss(kernels(), shape, rotary_table(shape))
    precisions = sorted({False, kernel.bfloat16})
    for bfloat16 in precisions:
        kernel.bfloat16 = bfloat16
        tolerance = 0.05 if bfloat16 else 1e-4  # bfloat16 keeps 8 bits
        gradients = [np.full_like(weight, np.nan) for weight in weights.values()]
        losses = kernel(list(weights.values()), ids, Masks(masks.ravel(), starts), gradients)
        assert_allclose(losses, answers[f"{case} losses"], rtol=tolerance, atol=tolerance)
        for name, gradient in zip(weights, gradients, strict=True):
            expected = answers[f"{case} d {name}"]
            error = np.linalg.norm(gradient - expected)
            assert error <= tolerance * np.linalg.norm(expected) + 1e-6, name


def check_inference(answers, case):
    shape, windows, length = CASES[case]
    weights, ids, _ = inputs(*CASES[case])
    network = NativeInference.of_gpt(kernels(), shape, weights)
    together = network.all_scores(ids[:, :-1])
    assert_allclose(together, answers[f"{case} logits"], atol=1e-4)
    cache = network.new_cache(windows, length)
    for position in range(length):  # a token alone gets the very bits that it gets in a batch
        alone = InferenceBatch.of([[ids[-1, position]]], [position], [windows - 1])
        assert_array_equal(network.next_scores(alone, cache)[0], together[-1, position])


def check_muon(answers, case):
    shape = CASES[case][0]
    weights, _, _ = inputs(*CASES[case])
    muon = NativeMuon(kernels(), shape.width, *MUON)
    momenta = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for step in range(2):
        matrices = [
            MuonMatrix(weights[name], muon_gradient(weights[name], step), momenta[name], out)
            for name, out in muon_names(shape).items()
        ]
        muon.step(matrices, LR, WEIGHT_DECAY)
    for name in muon_names(shape):
        assert_allclose(weights[name], answers[f"{case} muon {name}"], atol=2e-5)


def plain_wheel(logits, params):
    logits = samplers.temperature(logits.astype(np.float64), params.temperature)
    if params.top_k:
        logits = samplers.top_k(logits, params.top_k)
    if params.top_p < 1:
        logits = samplers.top_p(logits, params.top_p)
    return samplers.softmax(samplers.min_p(logits, params.min_p))


def uniforms_of(seeds, steps):
    rngs = [random.Random(seed) for seed in seeds]
    return np.array([[(rng.random(), rng.random()) for _ in range(steps)] for rng in rngs])


def check_wheels():
    """Over several rows, ties, -inf and GPT-2's vocabulary."""
    rng = np.random.default_rng(0)
    sampler = NativeSampler(kernels())
    for trial in range(200):
        rows = int(rng.integers(1, 4))
        pieces = 50_257 if trial % 40 == 0 else int(rng.choice([1, 2, 7, 128, 130, 1024]))
        logits = rng.normal(0, 3, (rows, pieces)).round(rng.choice([-1, 0, 1, 9]))
        logits[:, 1:][rng.random((rows, pieces - 1)) < rng.choice([0, 0.5, 1])] = -np.inf
        params = SamplingParams(
            rng.choice([1, 1e-100, 0.01, 0.3, 0.8, 2, 1e30]),
            random.Random(trial).choice([0, 0, 0, 1, 2, 40, 900, 10**30]),
            rng.choice([1, 1, 0, 0.3, 0.5, 0.9, 0.999]),
            rng.choice([0, 0, 0.001, 0.1, 1]),
        )
        seeds = range(trial, trial + rows)
        draws = sampler.sample(logits, params, uniforms_of(seeds, 1))
        expected = plain_wheel(logits, params)
        assert_allclose(draws.probs[:, 0], expected, rtol=1e-9, atol=1e-300, err_msg=str(params))
        ids, landings = draw(expected, [random.Random(seed) for seed in seeds])
        assert draws.ids[:, 0].tolist() == ids
        assert_allclose(draws.landings[:, 0], landings, atol=1e-6)

    on_paper = sampler.sample(
        np.log([[0.2, 0.5, 0.3]]), SamplingParams(top_p=0.8), uniforms_of([0], 1)
    )
    assert_allclose(on_paper.probs[0, 0], [0, 0.625, 0.375])
    unusable = np.array([[np.nan, 1], [1, np.nan], [1, np.inf], [-np.inf, -np.inf]])
    for params in (SamplingParams(), SamplingParams(top_k=1), SamplingParams(top_p=0.5)):
        assert (sampler.sample(unusable, params, uniforms_of(range(4), 1)).ids == NO_TOKEN).all()


def check_several_steps():
    """Each step's logits are those of the text so far, and a row stops at an ending."""
    shape = CASES[0][0]
    network = NativeInference.of_gpt(kernels(), shape, inputs(*CASES[0])[0])
    prompts = [list(range(1, 2 + row)) for row in range(29)]
    rows = range(len(prompts))
    steps = shape.context + 1 - len(prompts[-1])
    params = SamplingParams(temperature=1.5, top_p=0.9)
    endings = range(0, shape.pieces, 15)
    cache = network.new_cache(len(prompts), shape.context)
    batch = InferenceBatch.of(prompts, [0] * len(prompts), rows[::-1])
    draws = network.generate(batch, cache, params, uniforms_of(rows, steps), endings)
    lengths = set()
    for row, prompt in enumerate(prompts):
        ids = [id_ for id_ in draws.ids[row].tolist() if id_ != NO_TOKEN]
        assert not set(ids[:-1]) & set(endings) and (len(ids) == steps or ids[-1] in endings)
        logits = network.all_scores(np.array([prompt + ids[:-1]]))[0, len(prompt) - 1 :]
        assert_array_equal(draws.logits[row, : len(ids)], logits)
        assert draw(plain_wheel(logits, params), [random.Random(row)] * len(ids))[0] == ids
        lengths.add(len(ids))
    assert min(lengths) < max(lengths) == steps


def check_bfloat16_and_threads():
    """Weights in bfloat16, with each layer shared between threads, give the very same bits."""
    shape, windows, length = CASES[0]
    weights, ids, _ = inputs(shape, windows, length)
    halves = {name: (x.view(np.int32) >> 16).astype(np.int16) for name, x in weights.items()}
    wide = {name: (x.astype(np.int32) << 16).view(np.float32) for name, x in halves.items()}
    layers = [linear.Layer((halves if x.ndim == 2 else wide)[name]) for name, x in wide.items()]
    network = NativeInference(kernels(), shape, layers, rotary_table(shape))
    network.described.large = True
    expected = NativeInference.of_gpt(kernels(), shape, wide).all_scores(ids[:, :-1])
    assert_array_equal(network.all_scores(ids[:, :-1]), expected)


def check_penalties():
    """The first token is penalised as the prompt asks, and later ones as the text has grown."""
    shape = CASES[0][0]
    network = NativeInference.of_gpt(kernels(), shape, inputs(*CASES[0])[0])
    penalties = CPenalties(repetition=1, presence=1e9, frequency=0, look_back=100)
    penalties.set_dry(np.array([0, 0, 1e9]))
    penalties.set_texts([np.array([-1, 4, 5, 6, 4, 5])], written=[0], steps=30)
    batch = InferenceBatch.of([[1, 4, 5, 6, 4, 5]], [0], [0])
    cache = network.new_cache(1, shape.context)
    draws = network.generate(batch, cache, SamplingParams(), uniforms_of([0], 30), (), penalties)
    assert np.flatnonzero(draws.probs[0, 0] == 0).tolist() == [6]
    assert np.flatnonzero(draws.probs[0, -1] == 0).tolist() == sorted(draws.ids[0, :-1])


def check_linear():
    rng = np.random.default_rng(0)
    for inputs, outputs in (32, 1), (96, 203):
        weight = rng.normal(size=(outputs, inputs)).astype(np.float32)
        misaligned = np.frombuffer(b"\0" + weight.tobytes(), np.float32, offset=1)
        x = rng.normal(size=(15, inputs)).astype(np.float32)
        y = linear.product(Workspace(kernels()), x, misaligned.reshape(weight.shape))
        assert_allclose(y, x.astype(np.float64) @ weight.T, atol=1e-4)


def check(path):
    """Checks the variant that TOKENWHEEL_KERNELS names."""
    assert kernels().variant == os.environ["TOKENWHEEL_KERNELS"]
    with np.load(path) as answers:
        for case in range(len(CASES)):
            check_training(answers, case)
            check_inference(answers, case)
            check_muon(answers, case)
    check_wheels()
    check_several_steps()
    check_bfloat16_and_threads()
    check_penalties()
    check_linear()


def main(arguments):
    if arguments[0] == "--write":
        write_reference(arguments[1])
        return
    if len(arguments) > 1:
        build.BUILT = Path(arguments[1])
    os.environ["OMP_NUM_THREADS"] = "3"
    for variant in runnable_variants():
        os.environ["TOKENWHEEL_KERNELS"] = variant
        check(arguments[0])
        print(f"{variant}: {kernels().vector_lanes()} lanes, equal to torch")


if __name__ == "__main__":
    main(sys.argv[1:])
