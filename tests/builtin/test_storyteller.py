import re
from pathlib import Path

import pytest

import tokenwheel as tw
from support import SHARED, TINY, needs_shared
from tokenwheel.corpus.builtin import stories
from tokenwheel.store import ready


def test_the_model_and_its_stories_are_small_and_carry_no_private_file():
    files = {path.name: path.stat().st_size for path in ready.FOLDER.iterdir()}
    assert sum(files.values()) <= 5_000_000 and stories.FILE.stat().st_size <= 1_000_000
    assert not files.keys() & {"validation.jsonl", "seen.npz", "resume.safetensors"}


def test_greedy_repeats_and_sampling_writes_real_words(cli):
    strategies = "--strategy", "greedy", "--strategy", "temperature=0.8,top_p=0.9"
    arguments = "compare", "storyteller", *strategies, "--max-prompts", 16, "--seed", 1
    outcome = cli(*arguments, "--json")
    corpus, greedy, sampled = outcome.json["rows"]
    assert greedy["rep_4"] > 3 * sampled["rep_4"] and sampled["real_words"] > 0.98
    assert sampled["copied"] is None  # it has no record of its training text
    assert corpus["name"] == "human"
    Path("saved.json").write_text(outcome.out)
    shown = cli("compare", "--from-json", "saved.json").out
    assert "corpus (target)" in shown and "not human writing" in " ".join(shown.split())
    assert shown.count("human") == 1


@pytest.mark.parametrize(
    "command",
    [
        "generate storyteller --max-new-tokens 5",
        "export storyteller --page lesson.html",
        "export storyteller --gguf storyteller.gguf",
        "train manual --max-bytes 5000 --from storyteller --steps 1 --context 32",
        "train manual --max-bytes 5000 --tokenizer storyteller --steps 1 --layers 1 --width 32",
    ],
)
def test_its_name_works_wherever_a_model_does(cli, command):
    outcome = cli(*command.split())
    assert outcome.status == 0, outcome.err
    assert str(ready.FOLDER) not in outcome.out + outcome.err


def test_a_users_own_model_of_that_name_comes_first(corpus):
    trained = tw.train(corpus, out="storyteller", steps=1, **TINY)
    assert tw.load("storyteller").parameters == trained.parameters


def test_no_data_means_the_stories_even_beside_a_folder_of_that_name():
    Path("stories").mkdir()
    Path("stories/mine.txt").write_text("My own.")
    assert tw.train(preview=True).bytes > 1_900_000


@needs_shared
def test_no_story_shares_twenty_words_with_the_source():
    def runs(text):
        words = re.findall(r"\w+", text.lower())
        return (hash(tuple(words[at : at + 20])) for at in range(len(words) - 19))

    ours = {run for story in stories.text().split("<|endoftext|>") for run in runs(story)}
    assert ours.isdisjoint(runs((SHARED / "tinystories.txt").read_text("utf-8")))
