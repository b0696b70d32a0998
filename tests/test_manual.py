"""The README's and the tutorial's commands work, and the manual's links lead somewhere."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from support import COMMAND, ROOT, story
from tokenwheel.cli.commands import demo

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("data/*.md")])
OLLAMA = "http://localhost:11434"


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines]


@contextmanager
def started(arguments):
    """Runs a server command on a free port, and yields the address that it prints."""
    command = [*COMMAND, *arguments, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            addresses = (re.findall(r"http://127\.0\.0\.1:\d+", line) for line in process.stdout)
            yield next(filter(None, addresses))[-1]
        finally:
            process.kill()


@pytest.fixture
def follow(cli, address, monkeypatch):
    """Runs a page's commands in order, and returns what they printed.

    Training is cut short, and our own server stands in for Ollama.
    """
    monkeypatch.setattr(demo, "MINUTES", 0.05)
    Path("story.txt").write_text(story(2000), "utf-8")
    Path("answers.jsonl").write_text(json.dumps({"response": "I am sorry. " * 40}), "utf-8")

    def run(words):
        match words:
            case ["make", target]:  # Running it would install the package, or start these tests.
                if shutil.which("make"):
                    subprocess.run(["make", "--dry-run", "-C", ROOT, target], check=True)
                return ""
            case ["py", "-m", "pip", *_]:  # tests/kernels/test_install.py covers installing.
                return ""
            case ["py", "-m", *rest]:
                return run(rest)
            case ["tokenwheel", "serve" | "guard", *_]:
                arguments = [word.replace(OLLAMA, address) for word in words[1:]]
                with started(arguments) as server:
                    return httpx.get(f"{server}/v1/models", timeout=60).raise_for_status().text
            case ["tokenwheel", name, *arguments]:
                shorter = ["--steps", "30"] if name == "train" else []
                outcome = cli(name, *arguments, *shorter)
                assert outcome.status == 0, outcome.err
                return outcome.out
        pytest.fail(f"This test does not know how to run {words}.")

    return lambda page: "".join(run(words) for words in commands_in(page))


def test_the_commands_of_the_readme_work(follow):
    printed = follow("README.md")
    assert "Stuck: 1 of 1" in printed and "It is copying itself" in printed
    assert Path("report.html").exists()


def test_the_commands_of_the_tutorial_print_what_it_shows(follow):
    printed = " ".join(follow("docs/tutorial.md").split())
    tutorial = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    quoted = re.search(r"```text\n… (.*?)```", tutorial, re.DOTALL)[1]
    assert " ".join(quoted.split()) in printed
    assert Path("report.html").exists()


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), f"{path}#{anchor}"


def test_the_code_names_only_pages_that_exist():
    files = [
        *ROOT.glob("model/**/*.py"),
        *ROOT.glob("benchmarks/**/*.py"),
        *ROOT.glob("configs/**/*.toml"),
    ]
    code = "".join(file.read_text("utf-8") for file in files)
    named = set(re.findall(r"docs/[\w/-]+\.md", code))
    assert named and [name for name in named if not (ROOT / name).exists()] == []
