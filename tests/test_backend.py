"""An edit to a file with a twin in C takes effect, and one with a twin in JavaScript is refused."""

import dataclasses
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import tokenwheel as tw
from support import ROOT, TINY, TINY_FLAGS, ListTokenizer, random_network
from tokenwheel import backend
from tokenwheel.decoding import fast_loop, samplers
from tokenwheel.decoding.chain import Chain
from tokenwheel.decoding.rules import penalties
from tokenwheel.decoding.rules.sampling import RULES
from tokenwheel.kernels import build
from tokenwheel.network import gpt
from tokenwheel.network.shape import Shape
from tokenwheel.store.own import as_model
from tokenwheel.training import step
from tokenwheel.training.gpt import muon
from tokenwheel.training.gpt.objective import Objective

STORED = ROOT / "tests/formats/1/model"
SHAPE = Shape(pieces=61, context=40, layers=2, width=64, hidden=96)
GENERATE = "generate", STORED, "--top-p", 0.5, "--seed", 1, "--max-new-tokens", 30
PACKAGE = ROOT / "model/tokenwheel"
# Each file of C and of the exported page's JavaScript, and the Python files that it repeats.
C_TWINS = {
    "attention.c": "network/gpt.py",
    "inference.c": "network/gpt.py network/runner.py decoding/generate.py decoding/sequences.py "
    "decoding/windows.py",
    "linear.c": "network/gpt.py",
    "matrix.c": "",
    "muon.c": "training/gpt/muon.py",
    "platform.c": "",
    "sampling.c": "decoding/samplers.py decoding/draw.py decoding/chain.py decoding/texts.py "
    "decoding/rules/penalties.py",
    "threads.c": "",
    "training.c": "network/gpt.py training/step.py training/gpt/objective.py",
}
JAVASCRIPT_TWINS = {
    "arrays.js": "decoding/samplers.py decoding/logprobs.py",
    "attention.js": "web/page/attention.py network/attention.py probes/heads.py",
    "backend.js": "web/page/routes.py",
    "chain.js": "decoding/chain.py decoding/texts.py",
    "draw.js": "decoding/draw.py",
    "gpt.js": "network/gpt.py network/runner.py",
    "loops.js": "measures/loops.py",
    "model.js": "protocol.py decoding/windows.py decoding/sequences.py",
    "random.js": "",
    "rules.js": "decoding/samplers.py decoding/rules/cuts.py decoding/rules/penalties.py "
    "decoding/rules/sampling.py",
    "stored.js": "",
    "text.js": "web/page/texts.py measures/repetition.py probes/shares.py",
    "tokenizer.js": "tokens/tokenizer.py",
    "wheels.js": "decoding/generate.py probes/segments.py probes/typed_wheel.py",
    "words.js": "probes/next_words.py",
}
IN_C = set(" ".join(C_TWINS.values()).split())
IN_JAVASCRIPT = set(" ".join(JAVASCRIPT_TWINS.values()).split())


class Checkout:
    """A copy of the project, as `pip install .` leaves it: the built kernels are elsewhere."""

    def __init__(self, root):
        self.root = root
        left_out = shutil.ignore_patterns("built", "static")
        shutil.copytree(ROOT / "model/tokenwheel", root / "model/tokenwheel", ignore=left_out)
        for script in ("setup.py", "train.py", "generate.py"):
            shutil.copy(ROOT / script, root)

    def edit(self, name, old, new):
        path = self.root / "model/tokenwheel" / name
        source = path.read_text("utf-8")
        assert old in source
        path.write_text(source.replace(old, new), "utf-8")

    def run(self, script, *arguments):
        command = [sys.executable, self.root / f"{script}.py", *map(str, arguments)]
        unedited = {"PYTHONPATH": str(build.BUILT.parents[2])}
        return subprocess.run(
            command, env=os.environ | unedited, capture_output=True, encoding="utf-8"
        )


@pytest.fixture
def checkout(tmp_path):
    assert backend.kernels()
    return Checkout(tmp_path / "checkout")


@pytest.fixture(autouse=True)
def _nothing_said_yet():
    backend._say_once.cache_clear()


def test_the_released_files_take_the_fast_path(caplog):
    """If you changed one on purpose, make its twins match, and copy its digest to backend.py."""
    current = {name: backend.digest_of(name) for name in backend.DIGESTS}
    stale = [f'"{n}": "{digest}",' for n, digest in current.items() if digest != backend.DIGESTS[n]]
    assert not stale, "\n".join(["The new digests are:", *stale])
    for name in backend.DIGESTS:
        module_of(name)  # so that a function from a library could be mistaken for a patch
    assert backend.kernels(SHAPE) and not backend.edited_for_page() and not caplog.messages


def module_of(name):
    return importlib.import_module("tokenwheel." + name.removesuffix(".py").replace("/", "."))


def test_every_twin_is_listed():
    """A new file of C or JavaScript needs a row above, and the files that it repeats a digest."""
    assert {path.name for path in PACKAGE.glob("kernels/c/*.c")} == set(C_TWINS)
    assert {path.name for path in PACKAGE.glob("web/static/offline/*")} == set(JAVASCRIPT_TWINS)
    assert set(backend.TEXTBOOK) == IN_C
    assert set(backend.PAGE_ONLY) == IN_JAVASCRIPT - IN_C


def functions_run_by(work):
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        work()
    finally:
        sys.setprofile(None)
    return called


@pytest.mark.parametrize("name", [name for name in RULES if name != "logit_bias"])
def test_the_fast_path_skips_no_decoding_code_but_that_of_listed_files(name, monkeypatch):
    value = {int: 2, float: 0.5, bool: True}[tw.Sampling.model_fields[name].annotation]

    def generate():
        tw.generate(STORED, "The", tw.Sampling(**{name: value}), seed=1, max_new_tokens=8)

    fast = functions_run_by(generate)
    monkeypatch.setenv("TOKENWHEEL_KERNELS", "0")
    skipped = {Path(code.co_filename) for code in functions_run_by(generate) - fast}
    installed = Path(backend.__file__).parent
    in_decoding = skipped.intersection(installed.glob("decoding/**/*.py"))
    assert {path.relative_to(installed).as_posix() for path in in_decoding} <= IN_C
    assert in_decoding or name not in ("top_p", "dry_multiplier")


@pytest.mark.parametrize("how", ["edited", "patched"])
@pytest.mark.parametrize("name", sorted(IN_C | IN_JAVASCRIPT))
def test_a_change_to_any_file_with_a_twin_shows(name, how, cli, monkeypatch, caplog):
    if how == "edited":
        monkeypatch.setitem(backend.DIGESTS, name, "that of other code")
    else:
        monkeypatch.setattr(module_of(name), "mine", lambda: None, raising=False)
    assert (backend.kernels(SHAPE) is None) == (name in IN_C)
    assert (f"You have edited {Path(name).name}" in caplog.text) == (name in IN_C)
    if name in IN_JAVASCRIPT:
        refused = cli("export", STORED, "--page", "page.html")
        assert refused.status == 2 and f"You have edited {name}" in refused.err
        assert not Path("page.html").exists()
    else:
        assert not backend.edited_for_page()


def test_an_edited_penalty_is_the_one_that_acts(checkout, cli):
    command = "generate", STORED, "--greedy", "--seed", 1, "--max-new-tokens", 30
    checkout.edit("decoding/rules/penalties.py", "logits - penalty * times", "logits")
    done = checkout.run(*command, "--frequency-penalty", 2)
    assert done.stdout == cli(*command).out != cli(*command, "--frequency-penalty", 2).out
    assert done.stderr.count("You have edited penalties.py, so the plain code runs") == 1


@pytest.mark.parametrize("where", ["in its module", "in its rule"])
def test_a_replaced_penalty_is_the_one_that_acts(where, monkeypatch):
    def only_seven(logits, *_):
        return np.where(np.arange(len(logits)) == 7, logits, -np.inf)

    if where == "in its module":
        monkeypatch.setattr(penalties, "frequency_penalty", only_seven)
    else:
        rule = dataclasses.replace(RULES["frequency_penalty"], function=only_seven)
        monkeypatch.setitem(RULES, "frequency_penalty", rule)
    (sample,) = tw.generate(STORED, "The", tw.Sampling(frequency_penalty=1), max_new_tokens=3)
    assert sample.token_ids == [7] * 3


def test_the_kernels_apply_penalties_only_in_their_own_order():
    model = tw.load(STORED)
    chain = Chain(tw.Sampling(repetition_penalty=2, presence_penalty=1), model)
    assert fast_loop.takes_several_steps(model, chain)
    chain.penalties.reverse()
    assert not fast_loop.takes_several_steps(model, chain)


def test_comments_and_windows_line_ends_keep_the_fast_path(checkout, cli):
    checkout.edit("decoding/samplers.py", "def top_p(", "# Mine.\n\ndef top_p(")
    checkout.edit("decoding/samplers.py", "COLDEST)\n", "COLDEST)  # never 0\n")
    path = checkout.root / "model/tokenwheel/network/gpt.py"
    path.write_text(path.read_text("utf-8"), "utf-8", newline="\r\n")
    done = checkout.run(*GENERATE)
    expected = cli(*GENERATE)
    assert (done.stdout, done.stderr) == (expected.out, expected.err)
    assert not (checkout.root / "model/tokenwheel/kernels/built").exists()


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("samplers.py", "    running_total = "),
        ("draw.py", "    rows = np.arange"),
        ("generate.py", "    while texts"),
    ],
)
def test_a_print_in_a_decoding_file_shows_and_changes_no_text(checkout, cli, name, line):
    checkout.edit(f"decoding/{name}", line, f"    print('', end='', file=open('ran', 'w'))\n{line}")
    done = checkout.run(*GENERATE)
    assert Path("ran").exists() and done.stdout == cli(*GENERATE).out
    assert done.stderr.count(f"You have edited {name}, so the plain code runs") == 1


def test_with_the_kernels_off_every_textbook_function_runs(corpus, monkeypatch, caplog):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", "0")
    sampling = tw.Sampling(temperature=2, top_p=0.9, min_p=0.1)
    called = functions_run_by(lambda: tw.train(corpus, out="m", steps=1, **TINY))
    called |= functions_run_by(lambda: tw.generate("m", "A", sampling, max_new_tokens=2))
    functions = [samplers.temperature, samplers.top_p, samplers.min_p, samplers.softmax]
    functions += [gpt.attend_causally, muon.orthogonalise, step.next_token_losses]
    assert [function for function in functions if function.__code__ not in called] == []
    assert [line[:20] for line in caplog.messages] == ["TOKENWHEEL_KERNELS=0"]


@pytest.mark.parametrize(
    ("name", "slip", "words"),
    [
        ("top_p", lambda x, p: samplers.top_k(x, 0), "cut every piece"),
        ("top_p", lambda x, p: None, "returned nothing"),
        ("top_p", lambda x, p: x[0], "returned the shape"),
        ("top_p", lambda x, p: x * np.nan, "returned NaN"),
        ("top_p", lambda x, p: samplers.softmax(x), "returned shares"),
        ("top_p", lambda x, p: x[99], r"raised IndexError.*\(test_backend.py, line"),
        ("softmax", lambda x: np.exp(x), "returned numbers that are not shares"),
    ],
)
def test_a_slip_in_a_sampler_is_named(name, slip, words, monkeypatch, cli):
    monkeypatch.setattr(samplers, name, slip)
    with pytest.raises(tw.InputError, match=f"{name} in samplers.py {words}"):
        tw.generate(STORED, "The", tw.Sampling(top_p=0.9))
    typed = cli("wheel", "sat=3", "slept=2", "flew=-1", "--top-p", 0.9)
    assert typed.status == 2 and f"{name} in samplers.py" in typed.err


def test_small_scores_from_a_high_temperature_are_not_taken_for_shares(cli):
    segments = cli("wheel", "a=3", "b=7", "--temperature", 10, "--json").json["segments"]
    assert segments[0]["share"] == pytest.approx(1 / (1 + np.exp(0.4)))


def _only_the_last_three(_layer, queries, keys, values):
    distance = torch.arange(keys.shape[2])[:, None] - torch.arange(keys.shape[2])
    visible = (distance >= 0) & (distance < 3)
    return torch.nn.functional.scaled_dot_product_attention(queries, keys, values, visible)


def _with_the_previous_position(self, x, plain=gpt.Block.mlp):
    return plain(self, x + torch.nn.functional.pad(x, (0, 0, 1, -1)))


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (gpt, "attend_causally", _only_the_last_three),
        (gpt, "rotate", lambda x, rotation: x),
        (gpt.Block, "mlp", _with_the_previous_position),
    ],
)
@pytest.mark.parametrize("beams", [1, 3])
def test_a_changed_network_gives_every_step(owner, name, patch, beams, monkeypatch, caplog):
    network = random_network(SHAPE).requires_grad_(False)
    tokenizer = ListTokenizer([chr(65 + i) for i in range(60)])
    sampling = tw.Sampling(num_beams=beams, min_new_tokens=12)

    def steps():
        model = as_model("random", network, tokenizer, [])
        return list(tw.stream(model, [1, 2], sampling, seed=1, max_new_tokens=12))

    before = steps()
    monkeypatch.setattr(owner, name, patch)
    after = steps()
    ids = [1, 2, *(each.token_id for each in after)]
    expected = network(torch.tensor([ids]))[0, 1:-1]
    np.testing.assert_allclose([each.scores for each in after], expected, atol=1e-4)
    assert not np.allclose(before[-1].scores, after[-1].scores, atol=1e-2)
    assert len(caplog.messages) == 1 and "You have edited gpt.py" in caplog.text


def test_a_changed_optimizer_is_the_one_that_steps(monkeypatch):
    monkeypatch.setattr(muon, "orthogonalise", lambda stacks, _: [0 * x + 1 for x in stacks])
    network = random_network(SHAPE)
    before = network.blocks[0].out.detach().clone()
    network(torch.tensor([[1, 2]])).sum().backward()
    muon.Muon(network).step(lr=0.5, weight_decay=0)
    torch.testing.assert_close(network.blocks[0].out.detach(), before - 0.5)


def test_a_changed_loss_is_the_one_that_trains(monkeypatch):
    network = random_network(SHAPE)
    windows = torch.arange(18).view(2, 9)
    before = Objective(network).losses(windows)
    plain = step.next_token_losses
    monkeypatch.setattr(step, "next_token_losses", lambda *arguments: 2 * plain(*arguments))
    torch.testing.assert_close(Objective(network).losses(windows), 2 * before)


def test_a_page_is_not_exported_without_an_edited_sampler(folder, cli, monkeypatch):
    monkeypatch.setattr(samplers, "top_p", lambda logits, p: logits)
    refused = cli("export", folder, "--page", "wheel.html")
    assert refused.status == 2 and "samplers.py" in refused.err
    assert not Path("wheel.html").exists()


@pytest.mark.parametrize(
    ("name", "patch", "status"),
    [
        ("attend_causally", _only_the_last_three, 2),
        ("rotate", lambda *arguments, plain=gpt.rotate: plain(*arguments), 0),  # as with a print
    ],
)
def test_a_model_opens_only_in_a_network_like_its_own(name, patch, status, corpus, cli):
    with pytest.MonkeyPatch.context() as edit:
        edit.setattr(gpt, name, patch)
        tw.train(corpus, out="m", steps=2, **TINY)
        assert cli("generate", "m", "--max-new-tokens", 2).status == 0
    for command in (["generate", "m"], ["export", "m", "--page", "m.html"]):
        done = cli(*command)
        assert done.status == status
        assert ("trained with an edited gpt.py" in done.err) == bool(status)


def test_a_weight_added_to_gpt_py_is_trained_saved_and_used(checkout, corpus, cli):
    shift = "self.shift = nn.Parameter(torch.zeros(shape.width))\n        self.down ="
    checkout.edit("network/gpt.py", "self.down =", shift)
    checkout.edit("network/gpt.py", "self.mlp(x)", "self.mlp(x) + self.shift")
    trained = checkout.run("train", corpus, "--out", "m", "--steps", 3, *TINY_FLAGS)
    assert trained.stderr.count("You have edited gpt.py") == 1
    weights = safetensors.numpy.load_file("m/model.safetensors")
    assert weights["blocks.0.shift"].std() > 0
    made = checkout.run("generate", "m", "--max-new-tokens", 3, "--min-new-tokens", 3, "--json")
    assert len(json.loads(made.stdout)["samples"][0]["token_ids"]) == 3
    assert "trained with an edited gpt.py" in cli("generate", "m").err
