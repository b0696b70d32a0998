"""The kernels' answers, their boundary, and what happens when they cannot be used."""

import dataclasses
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kernel_check
import numpy as np
import pytest
import torch

import tokenwheel as tw
from support import ROOT, TINY, random_network
from tokenwheel import backend
from tokenwheel.backend import runner_for
from tokenwheel.kernels import build, library, threads
from tokenwheel.kernels.training import Masks, NativeLoss
from tokenwheel.network import gpt
from tokenwheel.network.runner import Runner
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import rotary_table, weight_shapes, weights_of
from tokenwheel.protocol import InferenceBatch
from tokenwheel.training.gpt.muon import Muon
from tokenwheel.training.gpt.objective import Objective
from tokenwheel.training.learner import Batch

SHAPE = Shape(pieces=61, context=40, layers=2, width=64, hidden=96)
STORED = ROOT / "tests/formats/1/model"
LANES = {"sse2": 4, "neon": 4, "avx2": 8, "avx512": 16, "avx512bf16": 16}
SANITIZED = "gcc -fsanitize=address,undefined -fno-sanitize-recover=all -g1 -Wall -Wextra -Werror"


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, encoding="utf-8", timeout=300
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "reference.npz"
    kernel_check.write_reference(path)
    return path


@pytest.fixture
def loaded_afresh():
    def forget():
        for cached in (library._load, backend._load, backend._say_once):
            cached.cache_clear()

    forget()
    yield forget
    forget()


@pytest.fixture
def installed(tmp_path, monkeypatch, loaded_afresh):
    """A copy of the libraries, away from any checkout that could build them again."""
    assert backend.kernels()
    folder = Path(shutil.copytree(build.BUILT, tmp_path / "built"))
    monkeypatch.setattr(build, "BUILT", folder)
    monkeypatch.setattr(library, "CHECKOUT_FILE", tmp_path / "absent")
    loaded_afresh()
    return folder


@pytest.mark.parametrize("variant", library.runnable_variants())
def test_each_variant_gives_torchs_answers(variant, reference, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", variant)
    assert backend.kernels().vector_lanes() == LANES[variant]
    kernel_check.check(reference)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs Linux's gcc")
def test_the_sanitizers_find_nothing_in_any_variant(reference, tmp_path, monkeypatch):
    variants = library.runnable_variants()
    monkeypatch.setattr(build, "FLAGS", (*build.FLAGS, "-O1"))  # -O2 takes far longer to build

    def compile_variant(variant):
        build.compile_variant(SANITIZED.split(), build.native_target(), variant, tmp_path)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_variant, variants))
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    done = python(
        kernel_check.__file__,
        reference,
        tmp_path,
        LD_PRELOAD=runtime,
        ASAN_OPTIONS="detect_leaks=0",
    )
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == variants


def test_the_numpy_copies_of_gpts_tables_are_right():
    network = gpt.GPT(SHAPE)
    assert weight_shapes(SHAPE) == {name: x.shape for name, x in network.named_parameters()}
    np.testing.assert_allclose(rotary_table(SHAPE), network.rotations, atol=1e-5)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (InferenceBatch.of([[61]], [0], [0]), "an id"),
        (InferenceBatch.of([[1, -1]], [0], [0]), "an id"),
        (InferenceBatch.of([[2**32 + 1]], [0], [0]), "an id"),
        (InferenceBatch.of([[1, 2]], [39], [0]), "a position"),
        (InferenceBatch.of([[1]], [-1], [0]), "a position"),
        (InferenceBatch.of([[1]], [2**63 - 1], [0]), "a position"),
        (InferenceBatch.of([[1]], [0], [0])._replace(counts=np.array([2])), "a position"),
        (InferenceBatch.of([[1]], [0], [2]), "a slot"),
        (InferenceBatch.of([[1]], [0], [0])._replace(ids=np.ones((1, 1), np.int32)), "not int32"),
        (
            InferenceBatch.of([[1, 2]], [0], [0])._replace(ids=np.ones((1, 4), int)[:, ::2]),
            "contiguous",
        ),
        (
            InferenceBatch.of([[1], [2]], [0, 0], [0, 1])._replace(slots=np.array([0])),
            r"not int64 \(1,\)",
        ),
    ],
)
def test_inference_refuses_what_it_cannot_safely_read(wrong, message):
    network = runner_for(random_network(SHAPE))
    with pytest.raises((IndexError, TypeError), match=message):
        network.next_scores(wrong, network.new_cache(2, 64))


def test_inference_refuses_another_models_cache():
    small = runner_for(random_network(dataclasses.replace(SHAPE, layers=1)))
    with pytest.raises(TypeError, match="another model"):
        runner_for(random_network(SHAPE)).next_scores(
            InferenceBatch.of([[1]], [0], [0]), small.new_cache(1, 8)
        )


def test_training_refuses_what_it_cannot_safely_read():
    kernel = NativeLoss(backend.kernels(), SHAPE, rotary_table(SHAPE))
    arrays = weights_of(random_network(SHAPE))
    weights = [arrays[name] for name in kernel.sizes]
    ids = np.ones((1, 9), np.int64)
    with pytest.raises(IndexError, match="an id"):
        kernel(weights, np.array([[1, 2, 61]]))
    with pytest.raises(IndexError, match="a position"):
        kernel(weights, np.ones((1, 42), np.int64))
    with pytest.raises(IndexError, match="a position"):
        kernel(weights, ids, Masks(np.ones(8 * 64, np.float32), np.array([[0, 0, 0, 0, 1]])))
    with pytest.raises(TypeError, match="not float16"):
        kernel([weight.astype(np.float16) for weight in weights], ids)
    with pytest.raises(TypeError, match="contiguous"):
        kernel([np.asfortranarray(weight) for weight in weights], ids)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_network_of_another_dtype_is_left_to_torch(dtype):
    network = random_network(SHAPE).to(dtype)
    assert Objective(network).kernel is None and Muon(network).kernel is None
    assert isinstance(runner_for(network), Runner)


def test_the_default_dtype_does_not_reach_the_kernels():
    network = random_network(SHAPE)
    ids = torch.arange(18).view(2, 9)
    losses = []
    for dtype in (torch.bfloat16, torch.float32):
        torch.set_default_dtype(dtype)
        try:
            objective = Objective(network, dropout=0.2)
            losses.append(objective(Batch(ids, objective.draw_masks(2, np.random.default_rng(0)))))
        finally:
            torch.set_default_dtype(torch.float32)
    assert objective.kernel and losses[0] == losses[1]


def test_threads_may_share_a_model_and_their_number_changes_no_score(monkeypatch):
    network = runner_for(random_network(SHAPE))
    ids = np.random.default_rng(0).integers(61, size=(7, 40))
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    expected = network.all_scores(ids)
    monkeypatch.setattr(threads, "thread_count", lambda: 4)
    with ThreadPoolExecutor(3) as pool:
        for scores in pool.map(network.all_scores, [ids] * 30):
            np.testing.assert_array_equal(scores, expected)
    assert sum(thread.name == "tokenwheel helper" for thread in threading.enumerate()) >= 3


def test_torch_has_one_thread_while_the_kernels_train_and_gets_the_others_back(corpus):
    before = torch.get_num_threads()
    during = set()

    class Watch(tw.Progress):
        def advance(self, task, done, total, detail=""):
            if task == "Training":
                during.add((torch.get_num_threads(), threads.thread_count()))

    tw.train(corpus, out="m", steps=2, progress=Watch(), **TINY)
    assert during == {(1, before)}
    assert torch.get_num_threads() == before


FORKED = """
import multiprocessing, sys, torch, tokenwheel as tw
torch.set_num_threads(2)
torch.ones(1 << 20).sum()
model = tw.load(sys.argv[1])
def write(model_or_folder):
    return tw.generate(model_or_folder, seed=1, samples=8, max_new_tokens=20)
def in_child(_):
    return write(model), write(sys.argv[1])
expected = write(model)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(in_child, [0]).get(timeout=60) == (expected, expected)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux alone")
@pytest.mark.parametrize("kernels", ["0", "1"])
def test_a_forked_child_generates_after_its_parent_has_used_threads(kernels):
    python("-c", FORKED, STORED, TOKENWHEEL_KERNELS=kernels, OMP_NUM_THREADS="2")


def test_generating_from_our_folder_does_not_import_torch():
    done = python("-X", "importtime", "-m", "tokenwheel", "generate", STORED)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and "torch" not in imported


def _truncate(folder):
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:5000])


def _outdate(folder):
    for path in folder.iterdir():
        path.rename(folder / path.name.replace(build.source_digest(), "0" * 12))


def _fail(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / build.FAILURE).write_text("no room")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(_truncate, "is damaged"), (_outdate, "not built from this source"), (_fail, "(no room)")],
)
def test_without_a_good_library_torch_does_the_work_and_says_why_once(
    spoil, reason, request, caplog
):
    expected = tw.generate(STORED, "The", seed=1, max_new_tokens=30)
    spoil(request.getfixturevalue("installed"))
    for _ in range(2):
        assert tw.generate(STORED, "The", seed=1, max_new_tokens=30) == expected
    assert len(caplog.messages) == 1 and reason in caplog.text


@pytest.mark.usefixtures("loaded_afresh")
def test_an_unknown_variant_is_named(monkeypatch, caplog):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", "off")
    assert backend.kernels().variant in caplog.text
    assert "TOKENWHEEL_KERNELS is ignored" in caplog.text


def test_a_library_that_computes_wrongly_is_not_used(installed, tmp_path, monkeypatch, caplog):
    pytest.importorskip("ziglang")
    sources = Path(shutil.copytree(build.SOURCES, tmp_path / "c"))
    header = sources / "vector.h"
    header.write_text(header.read_text("utf-8").replace("1 / 6.f", "1 / 3.f"), "utf-8")
    monkeypatch.setattr(build, "SOURCES", sources)
    plainest = next(iter(build.variants_of(build.native_target())))
    build.build_variant(build.native_target(), plainest, installed)
    assert backend.kernels() is None and "wrong answers" in caplog.text
