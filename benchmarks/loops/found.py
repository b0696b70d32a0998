"""Collects texts without loops from the corpora, and from files of many kinds on the computer.

Nobody has read them, so a file that really does repeat itself counts as a false alarm. An excerpt
of a file ends at an arbitrary place, so it is judged as a text that reached its token limit.
"""

import gettext
import json
import os
import random
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.loops.case import HONEST_LENGTH, Case

PER_KIND = 400
PER_FILE = 4
SHORT_ANSWERS = 200
CORPORA = {
    "tales": ["grimm-household-tales.txt", "tinystories.txt"],
    "plays": ["tinyshakespeare.txt"],
    "tunes": ["jigs.abc"],
    "prose": ["wikitext2-test.txt", "chekhov-duel.txt", "kafka-die-verwandlung.txt", "names.txt"],
    "JSON": ["instruction-data.json"],
}
FOLDERS = [
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    "/usr/include",
    "/usr/lib/node_modules",
    "/usr/share/doc",
    "/usr/share/locale",
    "/usr/share/perl",
    "/usr/share/postgresql",
    "/usr/share/vim",
]
SUFFIXES = {
    "Python": ".py",
    "C": ".c .h .cpp .hpp",
    "other code": ".js .pm .vim .sql .sh .css .cmake .f90",
    "JSON": ".json",
    "markup": ".html .xml .yaml .toml .svg",
    "manuals": ".md .rst .pod .txt",
    "CSV and logs": ".csv .log",
}
NO_SPACES = {"zh_CN", "zh_TW", "ja", "th"}


def cases(data: Path) -> Iterator[Case]:
    for kind, names in CORPORA.items():
        for name in names:
            excerpts = _excerpts((data / name).read_text("utf-8"), PER_KIND // len(names))
            for number, text in enumerate(excerpts):
                yield Case(kind, number, text, cut_off=True)
    for number, text in enumerate(_short_answers(data)):
        yield Case("short answers", number, text)
    for kind, paths in _files().items():
        random.Random(1).shuffle(paths)
        count = 0
        for number, path in enumerate(paths):
            for text in _excerpts(_text(path), PER_FILE):
                count += 1
                yield Case(kind, number, text, cut_off=True)
            if count >= PER_KIND:
                break


def _short_answers(data: Path) -> list[str]:
    """Returns the instruction answers and short Shakespeare speeches that repeat words most."""
    records = json.loads((data / "instruction-data.json").read_text("utf-8"))
    speeches = (data / "tinyshakespeare.txt").read_text("utf-8").split("\n\n")
    texts = [record["output"] for record in records]
    texts += [speech.partition("\n")[2] for speech in speeches if len(speech) < 300]
    return sorted(dict.fromkeys(texts), key=_distinct_word_rate)[:SHORT_ANSWERS]


def _distinct_word_rate(text: str) -> float:
    words = re.findall(r"\w+", text.lower())
    return len(set(words)) / len(words) if words else 1


def _excerpts(text: str, most: int) -> list[str]:
    starts = range(0, len(text) - HONEST_LENGTH, HONEST_LENGTH)
    chosen = random.Random(len(text)).sample(starts, min(most, len(starts)))
    return [text[start : start + HONEST_LENGTH] for start in chosen]


def _files() -> dict[str, list[Path]]:
    kinds = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
    files = defaultdict(list)
    for top in FOLDERS:
        for folder, _, names in sorted(os.walk(top)):
            for path in (Path(folder, name) for name in sorted(names)):
                if path.name.startswith(("LICENSE", "copyright")):
                    files["licences"].append(path)
                elif path.suffix == ".mo" and NO_SPACES.intersection(path.parts):
                    files["Chinese, Japanese, Thai"].append(path)
                elif path.suffix in kinds:
                    files[kinds[path.suffix]].append(path)
    return files


def _text(path: Path) -> str:
    try:
        if path.suffix != ".mo":
            return path.read_text("utf-8")
        with path.open("rb") as file:
            return "\n".join(gettext.GNUTranslations(file)._catalog.values())
    except (OSError, ValueError, LookupError):
        return ""
