"""What people type out of habit works, or gets a helpful answer."""

import re
import shutil
import signal

import pytest

import tokenwheel as tw
from support import TINY, shell_words
from tokenwheel.cli import habits
from tokenwheel.cli.main import COMMANDS
from tokenwheel.errors import Interrupted


def test_flags_may_have_underscores_but_their_values_keep_them(cli, folder):
    words = "generate", folder, "--prompt", "a_b", "--seed", 1, "--json"
    typed = cli(*words, "--top_k", 3, "--max_new_tokens=5").json
    assert typed["settings"]["top_k"] == 3
    (sample,) = tw.generate(folder, "a_b", tw.Sampling(top_k=3), seed=1, max_new_tokens=5)
    assert typed["samples"][0]["text"] == sample.text


def test_help_is_a_command_too(cli):
    assert cli("help").out == cli("--help").out
    assert cli("help", "train").out == cli("train", "--help").out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_begins_with_examples_and_the_flags_that_they_use(cli, name):
    examples, _, flags = cli(name, "--help").out.partition("Options that most people need:")
    used = re.findall(rf"tokenwheel {name} .*", examples)
    first = re.findall(r"^  (--[a-z-]+)", flags.partition("\n\n")[0], re.M)
    assert set(first) == set(re.findall(r"--[a-z-]+", " ".join(used)))
    assert 0 < len(first) <= 10


@pytest.mark.parametrize("command", habits.FLAGS)
def test_advice_names_only_flags_that_exist_and_hides_none(cli, command):
    ours = set(re.findall(r"--[a-z-]+", cli(command, "--help").out))
    for names in habits.FLAGS[command].values():
        for name in names.split():
            flag = "--" + name.replace("_", "-")
            advice = habits.advice_on_flag(command, flag, [command, flag])
            assert flag not in ours and set(re.findall(r"--[a-z-]+", advice)) <= ours


def test_a_bare_generate_lists_the_models_here(cli, folder):
    shutil.copytree(folder, "runs/mine")
    assert re.search(r"Models here: runs.mine, storyteller\.", cli("generate").err)


def test_a_toml_file_that_is_no_recipe_is_text(cli, corpus):
    corpus.with_name("a.toml").write_text('name = "Zoë"\n', "utf-8")
    assert cli("train", corpus, "a.toml", "--preview", "--json").json["documents"] == 2


def test_a_loop_is_pointed_out_with_settings_that_get_out_of_it(cli):
    words = "generate", "storyteller", "--prompt", "The cat", "--seed", 1
    _, notice = cli(*words, "--greedy").err.splitlines()
    assert notice.startswith("The text got stuck in a loop.")
    again = cli(*words, *shell_words(notice.partition(": ")[2]))
    assert again.status == 0 and "loop" not in again.err


def test_training_progress_has_one_unit(corpus):
    class Details(tw.Progress):
        def advance(self, task, done, total, detail=""):
            self.last = detail

    told = Details()
    last = tw.train(corpus, steps=20, progress=told, **TINY).curve[-1]
    assert told.last == (
        f"loss {last['training_bits_per_byte']:.3f} bits per byte "
        f"({last['bits_per_byte']:.3f} on held-out text)"
    )


def test_an_unfinished_model_is_called_so_until_it_is_finished(cli, corpus):
    class StopsIt(tw.Progress):
        def advance(self, task, done, total, detail=""):
            if task == "Training" and done > 0.5:
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted):
        tw.train(corpus, out="m", steps=20, progress=StopsIt(), **TINY)
    compare = "compare", "m", "--max-prompts", 2, "--max-new-tokens", 5, "--json"
    assert "m is unfinished" in cli(*compare).json["notices"][0]
    notice = cli("generate", "m").err.splitlines()[0]
    assert cli("train", *shell_words(notice.rpartition("with ")[2].rstrip("."))).status == 0
    assert "unfinished" not in cli("generate", "m").err + cli(*compare).err
