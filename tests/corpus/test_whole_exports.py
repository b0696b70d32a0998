"""Exports as they are downloaded: files of metadata lie beside the text."""

import json
import zipfile
from pathlib import Path

import pytest

import tokenwheel as tw
from support import Notices

TURNS = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]


def first(content, **flags):
    Path("a.json").write_text(json.dumps(content))
    return tw.train("a.json", preview=True, **flags).first


@pytest.mark.parametrize("column", [None, "text"])
def test_files_without_the_column_are_skipped_and_named(column):
    with zipfile.ZipFile("team.zip", "w") as archive:
        archive.writestr("channels.json", json.dumps([{"name": "general", "topic": "all of it"}]))
        archive.writestr("general/day.json", json.dumps([{"user": "ada", "text": "Rain."}] * 3))
    notices = Notices()
    shown = tw.train("team.zip", preview=True, text_column=column, progress=notices)
    assert shown.first == ["Rain."] * 3 and "channels.json" in notices.text
    with pytest.raises(tw.InputError, match="no column 'txet'"):
        tw.train("team.zip", preview=True, text_column="txet")


def test_other_shapes_of_conversations():
    assert first([{"system": "Be kind", "conversations": TURNS}]) == [
        "system: Be kind\nuser: Hi\nassistant: Hello"
    ]
    chat = [{"sender": "human", "text": "Hi"}, {"sender": "assistant", "text": "Hello"}]
    assert (
        first([{"name": "A title", "chat_messages": chat}] * 2)
        == ["user: Hi\nassistant: Hello"] * 2
    )
    assert first([{"sender": "ada", "text": "Hi"}] * 2) == ["Hi"] * 2


def test_texts_keyed_by_their_titles():
    songs = {letter * 3: f"A song of {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"}
    assert first(songs)[:2] == ["A song of a", "A song of b"]


def test_a_template_leaves_out_a_message_with_no_text():
    messages = [{"author": "ada", "content": ""}, {"author": "bo", "content": "Hi"}]
    assert first(messages, template="{author}: {content}") == ["bo: Hi"]
