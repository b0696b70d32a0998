import re
import textwrap
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenwheel as tw
from support import ROOT, story
from tokenwheel.corpus import editing
from tokenwheel.corpus.editing import END
from tokenwheel.corpus.hints import hint_for
from tokenwheel.corpus.reading import Reading

CHUNKS = st.lists(st.text("ab\n " + END, max_size=12), max_size=8).map(lambda some: [*some, END])


@given(
    CHUNKS, st.sampled_from(["ab", "^a", "b$", r"\Aa", r"a\Z", "(?<=a)b", r"a\n?b", "b?", "a.b"])
)
def test_removing_from_a_stream_equals_removing_from_each_whole_document(chunks, pattern):
    documents = "".join(chunks).split(END)
    expected = END.join(re.sub(pattern, "", text, flags=re.MULTILINE) for text in documents)
    with mock.patch.multiple(editing, WINDOW=2, LONGEST_MATCH=4):
        assert "".join(editing.remover(pattern)(chunks)) == expected


@given(CHUNKS, st.sampled_from(["a", "ab", "\na", "a b"]))
def test_splitting_a_stream_equals_splitting_the_whole(chunks, separator):
    documents = "".join(chunks).replace(separator, END).split(END)
    with mock.patch.multiple(editing, WINDOW=2, LONGEST_MATCH=4):
        split = "".join(editing.split_at(separator, chunks))
    assert split.split(END) == [text.strip("\n") for text in documents]


def test_a_separator_is_plain_text_and_ignores_unseen_spaces(read, save):
    assert read(save("a.txt", "a\r\nb\r\n \r\n\r\n c\r\n"), separator="\n\n") == ["a\nb", " c"]
    assert read(save("a.txt", "a\n.*\nb\n.* \nc"), separator="\n.*\n") == ["a", "b", "c"]


def test_patterns_act_in_order_and_before_lines_are_split(read, save):
    save("a.txt", "# note\nkeep 12\nalso\n")
    assert read("a.txt", remove=[r"^#.*\n", r"\d+", " $"], lines=True) == ["keep", "also"]


def test_the_documented_patterns(read, save):
    manual = (ROOT / "docs/guides/own-text.md").read_text("utf-8")
    stamps, links = re.findall(r"--remove '(.*?)'", manual)[:2]
    chat = (
        "[2/5/25, 9:01:02\u202fPM] Ann: See https://example.org/a?b=1 now\n"
        "\u200e[02.05.2025, 21:01:02] Bo: [1] at 9:30 - yes\n"
        "2/5/25, 9:01 p.m. - Ann: 12/5 is fine\n"
        "2025-05-02 21:01 - Bo: Good\n"
    )
    assert read(save("a.txt", chat), remove=[stamps, links], lines=True) == [
        "Ann: See now",
        "Bo: [1] at 9:30 - yes",
        "Ann: 12/5 is fine",
        "Bo: Good",
    ]


def test_a_pattern_that_runs_away_is_stopped(read, save, monkeypatch):
    monkeypatch.setattr(editing, "SEARCH_SECONDS", 0.05)
    with pytest.raises(tw.InputError, match="takes too long"):
        read(save("a.txt", "a" * 60 + "!"), remove=["(a|aa)+$"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"remove": ["[a"]}, "not a regular expression"),
        ({"remove": ["(" * 2000 + ")" * 2000]}, "not a regular expression"),
        ({"remove": [3]}, "remove cannot be"),
        ({"separator": ""}, "separator=… is empty"),
        ({"template": "Q: question"}, "names no field"),
        ({"template": "{a} {b"}, "character 5"),
        ({"template": "{a}", "text_column": "a"}, "Drop one"),
    ],
)
def test_bad_flags_are_refused_before_reading(flags, message):
    with pytest.raises(tw.InputError, match=message):
        Reading(**flags)


LINES = story(240).splitlines()
GROUPS = [LINES[at : at + 6] for at in range(0, 240, 6)]


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("\n".join(LINES), "lines=True"),
        ("\n\n".join(map("\n".join, GROUPS)), r"separator='\n\n'"),
        ("\n\n".join(map(" ".join, GROUPS)), None),
        ("\n".join(map(" ".join, GROUPS * 2)), None),
        ("\n\n".join(textwrap.fill(" ".join(group), 72) for group in GROUPS), None),
        ("<|endoftext|>\n".join(LINES), None),
        ("\n".join(LINES[:9]), None),
        ("", None),
    ],
    ids=lambda value: value if value and len(value) < 20 else "",
)
def test_hints(text, flag):
    hint = hint_for("a.txt", text)
    assert flag in hint if flag else hint is None


def test_a_hint_is_one_line_and_not_given_once_it_is_taken(read, save, told):
    names = [save(name, story()) for name in ("a.txt", "b.txt")]
    read(*names, lines=True)
    assert not told.text
    read(*names)
    assert told.text.count("\n") == 1 and "lines=True" in told.text
