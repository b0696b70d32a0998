import io
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import tokenwheel as tw
from support import COMMAND, ROOT, TINY_FLAGS, shell_words
from tokenwheel.cli.main import COMMANDS
from tokenwheel.comparison.experiment import Experiment
from tokenwheel.corpus.files import read_toml
from tokenwheel.recipe import Recipe


def test_help_and_wheel_never_import_torch():
    calls = [["wheel", "a=1"], ["--help"], *([name, "--help"] for name in COMMANDS)]
    code = f"import sys; from tokenwheel.cli.main import run; assert not any(map(run, {calls}))"
    code += "; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONUTF8": "1"})


@pytest.mark.parametrize("name", ["train", "generate", "compare"])
def test_the_scripts_are_the_commands(name, cli):
    done = subprocess.run(
        [sys.executable, ROOT / f"{name}.py", "--help"], capture_output=True, text=True
    )
    assert done.stdout.split() == cli(name, "--help").out.split()


def test_every_flag_and_public_name_is_in_the_docs(cli):
    commands, python = (
        (ROOT / "docs/reference" / name).read_text("utf-8") for name in ("commands.md", "python.md")
    )
    flags = {
        flag for name in COMMANDS for flag in re.findall(r"--[a-z-]+", cli(name, "--help").out)
    }
    assert flags - set(re.findall(r"--[a-z-]+", commands)) == set()
    assert [name for name in tw.__all__ if f"tw.{name}" not in python] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.stem)
def test_the_recipes_are_valid(path):
    assert Recipe(**read_toml(path)).specified()


def test_plain_pip_cannot_pick_an_untried_major_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [
        project["optional-dependencies"][name] for name in ("documents", "hub", "serve", "gguf")
    ]
    needs = [need for group in (project["dependencies"], *extras) for need in group]
    assert [need for need in needs if "<" not in need] == []


def test_train_then_eval(cli, corpus):
    outcome = cli("train", corpus, "--steps", "20", *TINY_FLAGS, "--json")
    trained = outcome.json
    assert "\r" not in outcome.err and "›" in outcome.err
    assert (Path(trained["folder"]), trained["steps"]) == (Path("runs/story"), 20)
    assert trained["parameters"] == 300 * 32 + 10 * 32 * 32 + 5 * 32
    scored = cli("eval", "runs/story", "runs/story.private/validation.jsonl", "--json").json
    assert scored["bits_per_byte"] == pytest.approx(trained["bits_per_byte"], abs=1e-4)


def test_streamed_text_equals_the_final_text_and_the_stated_settings_repeat_it(cli, folder):
    first = cli("generate", folder, "--prompt", "The", "--top-p", "0.9", "--temperature", "0.8")
    stated = re.search(r"Settings: (.*) \(", first.err)[1].split()
    again = cli("generate", folder, "--prompt", "The", *stated, "--json").json
    assert first.out == again["samples"][0]["text"] + "\n"
    assert tw.Sampling(**again["settings"]) == tw.Sampling(top_p=0.9, temperature=0.8)


def test_several_samples_are_shown_one_after_another(cli, folder):
    arguments = "generate", folder, "--samples", "3", "--seed", "1", "--stop", "."
    samples = cli(*arguments, "--json").json["samples"]
    expected = [
        f"--- sample {n}, seed {s['seed']} ---\n{s['text']}\n" for n, s in enumerate(samples, 1)
    ]
    assert cli(*arguments).out == "\n".join(expected)


def test_a_typed_line_end_is_one_but_a_file_is_as_it_is(cli, folder, model, monkeypatch):
    def scores(*arguments):
        trace = cli(
            "generate", folder, *arguments, "--max-new-tokens", "1", "--trace", "--json"
        ).json
        return trace["samples"][0]["trace"][0]["segments"][0]["score"]

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(rb"a\nb")))
    assert scores("--prompt", r"a\nb") == next(tw.stream(model, "a\nb")).scores.max()
    assert (
        scores("--prompt-file", "-")
        == scores("--prompt", r"a\\nb")
        == next(tw.stream(model, r"a\nb")).scores.max()
    )


def test_the_trace_shows_what_was_cut_and_chosen(cli, folder):
    shown = cli("generate", folder, "--top-k", "2", "--trace", "--max-new-tokens", "3").out
    assert shown.count("→") == shown.count("1,019 more cut") == 3


def test_any_locale_and_a_reader_that_leaves(folder):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [
        *COMMAND,
        "generate",
        folder,
        "--prompt",
        "Привет 🎡",
        "--trace",
        "--max-new-tokens",
        "99999",
    ]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
    )
    assert "Привет 🎡" in process.stdout.readline().decode()
    process.stdout.close()
    assert process.wait(60) == 0
    assert len(process.stderr.read().splitlines()) == 1


def test_wheel(cli):
    result = cli(
        "wheel",
        "sat=3",
        "slept=2",
        "flew=−1",
        "--top-k",
        "2",
        "--spins",
        "1000",
        "--seed",
        "1",
        "--json",
    )
    found = [(s["piece"], s["score"], round(s["share"], 4)) for s in result.json["segments"]]
    assert found == [("sat", 3, 0.7311), ("slept", 2, 0.2689), ("flew", -1, 0)]
    assert [s["count"] for s in result.json["segments"]] == pytest.approx([731, 269, 0], abs=45)
    assert "88.08%" in cli("wheel", "a=1002", "b=1000").out


def test_a_saved_comparison_is_shown_again_and_its_command_repeats_it(cli, folder):
    first = cli(
        "compare", folder, "--max-prompts", "4", "--samples", "2", "--json", "--report", "a.html"
    )
    Path("saved.json").write_text(first.out, "utf-16")  # as PowerShell redirects it
    shown = cli("compare", "--from-json", "saved.json", "--report", "b.html", "--all-measures").out
    assert "human (target)" in shown and "first prompt part (┃)" in shown
    assert Path("a.html").read_bytes() == Path("b.html").read_bytes()
    assert cli(*shell_words(first.json["command"])[1:]).json["rows"] == first.json["rows"]


def test_an_interrupted_comparison_keeps_its_finished_rows(cli, folder, monkeypatch):
    row = Experiment.strategy_row

    def interrupted(self, name, sampling):
        if name == "top_k=5":
            raise KeyboardInterrupt
        return row(self, name, sampling)

    monkeypatch.setattr(Experiment, "strategy_row", interrupted)
    outcome = cli(
        "compare",
        folder,
        "--max-prompts",
        "3",
        "--strategy",
        "greedy",
        "--strategy",
        "top_k=5",
        "--json",
    )
    result = json.loads(outcome.out)
    assert outcome.status == 130
    assert ([row["name"] for row in result["rows"]], result["unfinished"]) == (
        ["human", "greedy"],
        ["top_k=5"],
    )
