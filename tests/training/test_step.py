import inspect
import shutil

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import tokenwheel as tw
from support import TINY, random_network, require_kernels
from tokenwheel.network.shape import Shape
from tokenwheel.store import layout
from tokenwheel.training import batches, step
from tokenwheel.training.gpt.muon import NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS, orthogonalise
from tokenwheel.training.gpt.objective import Objective
from tokenwheel.training.learner import Batch
from tokenwheel.training.monitor import Validation

EDITS = {
    "inputs": ("inputs = windows[:, :-1]", "inputs = windows[:, :-1].flip(1)"),
    "targets": ("targets = windows[:, 1:]", "targets = windows[:, 1:].flip(1)"),
    "loss": ('reduction="none")', 'reduction="none", label_smoothing=0.5)'),
    "length": ("    inputs = ", "    windows = windows[:, :9]\n    inputs = "),
}


@pytest.fixture(params=["GPT", "LoRA"])
def first_gradients(request, corpus, monkeypatch):
    """A function that edits `next_token_losses`, trains, and returns the first step's gradients."""
    arguments = TINY
    if request.param == "LoRA":
        folder = request.getfixturevalue("folder")
        base = shutil.copytree(folder, "base", ignore=shutil.ignore_patterns(layout.MANIFEST))
        arguments = {"from_model": base, "context": 32, "seed": 1}
    source = inspect.getsource(step.next_token_losses)
    optimizer_step = step.optimizer_step
    monkeypatch.setattr(Validation, "bits_per_byte", lambda *_: 1.0)  # only training sees the edit

    def train(old="", new=""):
        gradients = []

        def record_and_step(state):
            gradients.extend(weight.grad.flatten().clone() for weight in state.weights)
            optimizer_step(state)

        assert old in source
        edited = {}
        exec(source.replace(old, new), vars(step), edited)
        monkeypatch.setattr(step, "next_token_losses", edited["next_token_losses"])
        monkeypatch.setattr(step, "optimizer_step", record_and_step)  # this chooses the plain path
        tw.train(corpus, out="m", overwrite=True, steps=1, dropout=0.1, **arguments)
        return torch.cat(gradients)

    return train


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_the_step_changes_the_gradients_of_a_real_run(edit, first_gradients):
    plain = first_gradients()
    assert torch.equal(first_gradients(), plain)
    assert (first_gradients(*EDITS[edit]) - plain).norm() > 0.01 * plain.norm()


def test_all_of_the_gradient_comes_from_next_token_losses(first_gradients):
    assert not first_gradients("return losses", "return 0 * losses").any()


@pytest.mark.parametrize(("dropout", "look_ahead"), [(0, 0), (0.3, 0), (0.3, 0.25)])
@pytest.mark.parametrize(
    ("shape", "windows", "length"),
    [
        (Shape(301, 40, 2, 64, 96), 13, 37),
        (Shape(257, 256, 1, 32, 16), 1, 256),
        (Shape(1024, 8, 3, 96, 192), 3, 1),
    ],
)
def test_the_kernel_gives_autograds_loss_and_gradients(shape, windows, length, dropout, look_ahead):
    require_kernels()
    luck, network = np.random.default_rng(0), random_network(shape)
    objective = Objective(network, dropout)
    ids = torch.from_numpy(luck.integers(shape.pieces, size=(windows, length + 1)))
    masks, results = objective.draw_masks(windows, luck), []
    objective.kernel.bfloat16 = False
    for kernel in (objective.kernel, None):
        objective.kernel = kernel
        loss = objective(Batch(ids, masks), look_ahead)
        results.append(
            [
                loss,
                objective.losses(ids),
                *torch.autograd.grad(loss / 2, list(network.parameters())),
            ]
        )
    torch.testing.assert_close(*results, rtol=1e-4, atol=2e-6)


def test_looking_ahead_mixes_two_targets_but_reports_the_next_pieces_loss():
    network = random_network(Shape(50, 8, 1, 32, 32))
    objective = Objective(network)
    ids = torch.tensor([[3, 1, 4, 5]])
    targets = torch.zeros(3, 50)
    targets[0, [1, 4]] = targets[1, [4, 5]] = torch.tensor([0.75, 0.25])
    targets[2, 5] = 1  # nothing comes after it
    logits = network(ids[:, :-1])[0]
    loss = objective(Batch(ids, objective.draw_masks(1, np.random.default_rng(0))), 0.25)
    torch.testing.assert_close(loss, cross_entropy(logits, ids[0, 1:]))
    ours, expected = (
        torch.autograd.grad(each, network.embedding)
        for each in (loss, cross_entropy(logits, targets))
    )
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-5)


def test_a_batch_grows_by_thirds_unless_it_was_named(corpus, monkeypatch):
    counts = []

    def counted(tokens, length, first, count, seed, windows=batches.windows):
        counts.append(count)
        return windows(tokens, length, first, count, seed)

    monkeypatch.setattr(batches, "windows", counted)
    tw.train(corpus, out="named", steps=6, **TINY)
    tw.train(corpus, out="grown", steps=6, growing_batch=True, **TINY)
    assert counts == [4] * 6 + [2, 2, 4, 4, 6, 6]


def test_the_kernel_does_not_hide_nan():
    require_kernels()
    network = random_network(Shape(300, 8, 1, 32, 32))
    network.blocks[0].qkv.data[0, 0] = torch.nan
    assert Objective(network).losses(torch.ones(1, 9, dtype=torch.long)).isnan().all()


def test_orthogonalising_applies_the_polynomial_to_the_singular_values():
    luck = torch.Generator().manual_seed(0)
    stacks = [torch.randn(2, *size, generator=luck) * 1e-3 for size in ((96, 32), (32, 64))]
    a, b, c = NEWTON_SCHULZ
    for stack, ours in zip(stacks, orthogonalise(stacks, [False, True]), strict=True):
        left, values, right = torch.linalg.svd(stack.double(), full_matrices=False)
        values = values / (values**8).sum(1, keepdim=True) ** (1 / 8)
        for _ in range(NEWTON_SCHULZ_STEPS):
            values = a * values + b * values**3 + c * values**5
        assert 0.6 < values.min() < values.max() < 1.3
        torch.testing.assert_close(ours.double(), left * values[:, None] @ right, rtol=0, atol=1e-4)
    assert not orthogonalise([torch.zeros(1, 32, 32)], [True])[0].any()


def test_a_pass_reads_every_token_once_and_the_next_is_in_another_order():
    tokens = np.array([*range(960), 0], np.uint16)
    first, second = (batches.windows(tokens, 16, start, 60, seed=1) for start in (0, 60))
    for windows in (first, second):
        assert sorted(windows[:, 1:].flatten()) == list(range(960))
        assert (np.diff(windows) % 960 == 1).all()
    assert (first != second).any()


def test_split_pieces_spell_the_same_text(model):
    ids = np.array(
        [model.tokenizer.encode("The value of the expression is returned to the caller.")]
    )
    split = batches.split_some(
        ids, batches.halves_of(model.tokenizer), 0.5, np.random.default_rng(0)
    )
    assert split.shape == ids.shape and (split != ids).any()
    assert model.text_of(ids[0]).startswith(model.text_of(split[0]))
