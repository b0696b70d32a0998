"""Holds the kernels to torch's answers, which are kept in a file so that it runs without torch.

python kernel_check.py --write FILE   asks torch
python kernel_check.py FILE [FOLDER]  checks each variant that runs here, from FOLDER's libraries
"""

import os
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tokenwheel.language_model import Batch
from tokenwheel.network.native import build
from tokenwheel.network.native.inference import NativeInference
from tokenwheel.network.native.library import library, runnable_variants
from tokenwheel.network.native.muon import MuonMatrix, NativeMuon
from tokenwheel.network.native.training import Masks, NativeLoss
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import rotary_table, weight_shapes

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
    from tokenwheel.training.muon import Muon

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
    kernel = NativeLoss(library(), shape, rotary_table(shape))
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
    network = NativeInference(library(), shape, weights)
    together = network.all_scores(ids[:, :-1])
    assert_allclose(together, answers[f"{case} logits"], atol=1e-4)
    cache = network.new_cache(windows, length)
    for position in range(length):  # a token alone gets the very bits that it gets in a batch
        alone = Batch.of([[ids[-1, position]]], [position], [windows - 1])
        assert_array_equal(network.next_scores(alone, cache)[0], together[-1, position])


def check_muon(answers, case):
    shape = CASES[case][0]
    weights, _, _ = inputs(*CASES[case])
    muon = NativeMuon(library(), shape.width, *MUON)
    momenta = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for step in range(2):
        matrices = [
            MuonMatrix(weights[name], muon_gradient(weights[name], step), momenta[name], out)
            for name, out in muon_names(shape).items()
        ]
        muon.step(matrices, LR, WEIGHT_DECAY)
    for name in muon_names(shape):
        assert_allclose(weights[name], answers[f"{case} muon {name}"], atol=2e-5)


def check(path):
    """Checks the variant that TOKENWHEEL_KERNELS names."""
    assert library().variant == os.environ["TOKENWHEEL_KERNELS"]
    with np.load(path) as answers:
        for case in range(len(CASES)):
            check_training(answers, case)
            check_inference(answers, case)
            check_muon(answers, case)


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
        print(f"{variant}: {library().vector_lanes()} lanes, equal to torch")


if __name__ == "__main__":
    main(sys.argv[1:])
