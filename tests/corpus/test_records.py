import datetime
import io
import json
import socket
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

import tokenwheel as tw
from tokenwheel.corpus.records.readers import read_records
from tokenwheel.probes.quiz import Question, read_quiz

TEXTS = ["The ferry leaves at nine.", "Bring a warm coat, please.", "Zoë has the tickets."]
POSTS = [{"id": n, "from": "Ann", "text": text} for n, text in enumerate(TEXTS)]
BODIES = [{"id": n, "body": text} for n, text in enumerate(TEXTS)]
TAGGED = [
    {"post": {"day": "Mon Mar 4", "tags": [{"text": "sea"}], "full_text": text}} for text in TEXTS
]
TURNS = [{"role": "user", "content": "Is it far?"}, {"role": "assistant", "content": "A mile."}]
SHAREGPT = [{"from": "human", "value": "Is it far?"}, {"from": "gpt", "value": "A mile."}]


@pytest.mark.parametrize(
    "content",
    [
        {"name": "Trip", "messages": POSTS},
        {"about": "Mine", "chats": {"list": [{"log": POSTS[:1]}, {"log": POSTS[1:]}]}},
        [{"title": "Trip", "messages": POSTS}],
        {"text": "Trip", "posts": BODIES},
        {"people": [{"name": "Ann"}], "log": [{"by": "Ann", "content": t} for t in TEXTS]},
        {"tags": ["a"], "data": {"rows": BODIES}},
        {"title": "Trip", "lines": TEXTS},
        {f"id{n}": post for n, post in enumerate(POSTS)},
        {"id": {"0": 5, "1": 6, "2": 7}, "text": dict(enumerate(TEXTS))},
        [POSTS[:2], [], POSTS[2:]],
        {"2024-01-01": POSTS[:2], "2024-01-02": [], "2024-01-03": POSTS[2:]},
        {"days": {"March 4, 2024": TEXTS[:1], "March 5, 2024": TEXTS[1:]}},
        {"2024": {"11": POSTS[:1], "12": POSTS[1:2]}, "2025": {"01": POSTS[2:]}},
        {f"2024-01-0{day}": text for day, text in enumerate(TEXTS, 1)},
        [{"text": text, "entities": [{"text": text}]} for text in TEXTS],
        [{"post": {"body": text}} for text in TEXTS],
        "\n".join(map(json.dumps, POSTS)),
    ],
)
def test_the_records_are_found_wherever_they_lie(read, save, content):
    assert read(save("a.json", content)) == TEXTS


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("column", ["text", "body"])
def test_replies_follow_their_post(read, save, name, column):
    replies = [{column: TEXTS[1], "Comments": [{column: TEXTS[2]}]}, {column: TEXTS[0]}]
    save(name, [{column: "Hi", "replies": replies}] * 2)
    assert read(name) == ["Hi", TEXTS[1], TEXTS[2], TEXTS[0]] * 2
    save(name, [{column: TEXTS[0], "replies": TEXTS[1:]}])
    assert read(name, text_column=column) == TEXTS


def test_other_text_within_records_is_named(read, save, told):
    save("a.jsonl", [{"text": text, "parts": [{"text": text[:9]}]} for text in TEXTS])
    assert read("a.jsonl") == TEXTS and not told.text
    save("a.jsonl", [{"text": TEXTS[0], "comments": BODIES[1:]}])
    assert read("a.jsonl") == TEXTS[:1]
    assert "left out the text under 'comments.body'" in told.text
    assert read("a.jsonl", template="{text}\n{comments.body}") == ["\n".join(TEXTS)]


def test_posts_around_a_larger_list_are_named(read, save, told):
    save("a.json", [{"post": TEXTS[0], "comments": BODIES}])
    assert read("a.json") == TEXTS
    assert "under 'comments'" in told.text and "records='.' reads" in told.text
    assert read("a.json", records=".", text_column="post") == TEXTS[:1]


def test_a_chatgpt_export_gives_the_branch_that_was_shown(read, save):
    def node(parent, role, text, **more):
        message = {"author": {"role": role}, "content": {"parts": [text]}, **more}
        return {"parent": parent, "message": message}

    nodes = {
        "root": {"parent": None, "message": None},
        "e": node("d", "assistant", "A mile.", recipient="all"),
        "a": node(
            "root", "system", "Unseen", metadata={"is_visually_hidden_from_conversation": True}
        ),
        "b": node("a", "user", "Is it far?"),
        "retried": node("b", "assistant", "Who knows?"),
        "c": node("b", "assistant", "search(far)", recipient="web"),
        "d": node("c", "tool", "Results"),
    }
    chat = {"title": "A trip", "mapping": nodes, "current_node": "e"}
    assert read(save("a.json", [chat] * 2)) == ["user: Is it far?\nassistant: A mile."] * 2
    assert read(save("a.jsonl", [chat]), chat_template=json.dumps) == [json.dumps(TURNS)]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("A mile. \ue200cite\ue202turn0search3\ue202turn0news1\ue201 Walk.", "A mile. Walk."),
        ("\ue203A mile.\ue204\ue200filecite\ue202turn0file0\ue202L8-L13\ue201", "A mile."),
        ("A mile【8†source】【4:0†map.pdf】.", "A mile."),
        ("A mile. :contentReference[oaicite:2]{index=2}", "A mile."),
        ("A mile. \ue200cite\ue202tur", "A mile."),
        ('To \ue200entity\ue202["city", "Leeds", 0]\ue201, a mile.', "To Leeds, a mile."),
        ('Take \ue200product_entity\ue202["turn0product1","Skates"]\ue201.', "Take Skates."),
        ("See \ue200url\ue202the map\ue202https://example.org\ue201.", "See the map."),
        ('Look:\n\ue200image_group\ue202{"query":["a road"]}\ue201\nFar.', "Look:\n\nFar."),
        ("【注意】 I cite [1]†.", "【注意】 I cite [1]†."),
    ],
)
def test_chatgpts_citation_markup_is_left_out(read, save, written, shown):
    message = {"author": {"role": "assistant"}, "content": {"parts": [written]}}
    chat = {"mapping": {"a": {"parent": None, "message": message}}}
    assert read(save("a.json", [chat])) == [f"assistant: {shown}"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_a_workbook_is_read_as_its_cells_are_shown(read, save):
    cells = ["007", 7, 0.1 + 0.2, datetime.date(2024, 3, 4), "two_x000D_\nlines", None]
    rows = [["My notes"], [], [None, "id", "note"], *([None, 1, cell] for cell in cells)]
    expected = ["007", "7", "0.3", "2024-03-04", "two\nlines"]
    assert read(save("a.xlsx", workbook(notes=rows))) == expected


def test_the_sheets_with_the_column_are_read_or_else_the_user_chooses(read, save, told):
    rows = [["id", "body"], *enumerate(TEXTS)]
    save("a.xlsx", workbook(about=[["Read me"]], may=rows[:2], june=rows, hidden=rows))
    with pytest.raises(tw.InputError, match=r"records=… with one of: about, may, june\."):
        read("a.xlsx")
    assert read("a.xlsx", records="June") == TEXTS
    assert read("a.xlsx", records="Hidden") == TEXTS
    assert read("a.xlsx", text_column="body") == TEXTS[:1] + TEXTS
    assert "'may', 'june'" in told.text


def test_an_unclear_list_is_named_with_records(read, save):
    save("a.json", {"data": {"train": POSTS, "test": POSTS[:1]}})
    with pytest.raises(tw.InputError, match=r"records=.*data.train \(3 records\), data.test \(1 "):
        read("a.json")
    with pytest.raises(tw.InputError, match=r"no list at 'train'.*data\.train"):
        read("a.json", records="train")
    with pytest.raises(tw.InputError, match="Keep one of"):
        list(read_records("a.json", "utf-8", ["text"]))
    assert read("a.json", records="data.test") == TEXTS[:1]
    assert read("a.json", text_column="data.train.text") == TEXTS
    assert read("a.json", text_column="data.train.1.text") == TEXTS[1:2]
    assert read("a.json", records=".", text_column="data.train.text") == ["\n".join(TEXTS)]


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ({"say": TEXTS, "label": ["a", "b", "c"]}, "say"),
        ({"kind": "List", "children": [{"kind": "post", "say": text} for text in TEXTS]}, "say"),
        ([{"notes": [{"say": text}]} for text in TEXTS], "notes.say"),
    ],
)
def test_a_column_that_is_asked_for_finds_its_list(read, save, content, column):
    assert read(save("a.json", content), text_column=column) == TEXTS


@pytest.mark.parametrize(
    "content",
    [
        {"title": "Trip", "type": "group", "messages": []},
        {"about": "Mine", "id": 1},
        {"a": {"b": "Trip"}},
    ],
)
def test_a_title_is_not_the_corpus(read, save, told, content):
    with pytest.raises(tw.InputError, match="no list of records"):
        read(save("d/a.json", content))
    assert read("d") == []
    assert "Skipped d/a.json" in told.text


def test_one_object_may_be_one_document(read, save):
    article = " ".join(TEXTS * 4)
    save("a.json", {"body": article, "tags": ["sea", "boats"]})
    with pytest.raises(tw.InputError, match="one of: body, tags"):
        read("a.json")
    assert read("a.json", text_column="body") == [article]
    assert read(save("a.json", {"text": " ".join(TEXTS), "parts": POSTS})) == [" ".join(TEXTS)]
    assert read(save("a.json", {"poem": "Short."})) == ["Short."]
    titled = {"body": "Trip", "posts": BODIES}
    assert read(save("a.json", titled), text_column="body") == TEXTS


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_dotted_paths_are_offered_and_taken(read, save, name):
    save(name, TAGGED)
    for column in (None, "full_text"):
        with pytest.raises(tw.InputError, match=r"one of: post\.full_text, post\.day"):
            read(name, text_column=column)
    assert read(name, text_column="Post.full_text") == TEXTS


def test_an_id_is_not_taken_for_text_that_lies_deeper(read, save):
    with pytest.raises(tw.InputError, match=r"one of: post\.body, id"):
        read(save("a.jsonl", [{"id": "a1", "post": {"body": text}} for text in TEXTS]))


def test_where_several_fields_hold_words_the_user_chooses(read, save):
    save("a.json", [{"story": text, "meta": {"source": "web"}} for text in TEXTS])
    with pytest.raises(tw.InputError, match=r"text_column=… with one of: story, meta\.source"):
        read("a.json")
    assert read("a.json", text_column="story") == TEXTS


def test_a_path_goes_through_lists_and_keys_with_dots(read, save):
    save("a.jsonl", [{"a.b": "flat", "turns": [{"say": "one"}, {"say": "two"}]}])
    assert read("a.jsonl", text_column="a.b") == ["flat"]
    assert read("a.jsonl", text_column="turns.say") == ["one\ntwo"]
    assert read("a.jsonl", text_column="turns.1.say") == ["two"]


def test_parts_are_joined_and_records_with_no_text_are_counted(read, save, told):
    records = [
        *[{"photo": "a.jpg"}] * 150,
        {"say": ["See ", {"type": "bold", "text": "this"}, {"type": "image"}, "."]},
        {"say": ["first line", "second line"]},
        {"say": ["in ", "one"]},
        *[{"say": empty} for empty in ("", " ", None, [])],
    ]
    expected = ["See this.", "first line\nsecond line", "in one"]
    assert read(save("a.json", records), text_column="say") == expected
    assert told.text == "a.json: left out 154 records with no text.\n"


def test_a_template_substitutes_names_once_and_evaluates_nothing(read, save):
    save("a.jsonl", [{"q": "{a}?", "a": {"b c": 0.50}, "ok": True}, {"q": "Why?"}, {"other": "x"}])
    filled = read("a.jsonl", template="{{{q}}} {a.b c} { ok }")
    assert filled == ["{{a}?} 0.5 true", "{Why?}  "]
    for template in ("{q.__class__}", "{q!r}", "{q:>99}", "{q[0]}", "{q} {typo}"):
        with pytest.raises(tw.InputError, match=r"no column.*one of: q"):
            read("a.jsonl", template=template)


def test_a_template_reads_tables(read, save):
    table = pyarrow.table({"year": [1999], "film": [{"name": "Rain"}]})
    pyarrow.parquet.write_table(table, "a.parquet")
    save("a.csv", "Films\n\nyear,film.name\n1999,Rain\n")
    assert read("a.parquet", "a.csv", template="{film.name}, {year}") == ["Rain, 1999"] * 2


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "record",
    [
        {"id": "chat-a", "messages": TURNS},
        {"conversations": SHAREGPT},
        TURNS,
        {"messages": [{"role": "assistant", "tool_calls": []}, *TURNS]},
        {"messages": [turn | {"role": f" {turn['role'].title()}"} for turn in TURNS]},
        {"messages": [TURNS[0], {"role": "assistant", "content": None}, TURNS[1]]},
        {"messages": [t | {"content": [{"type": "text", "text": t["content"]}]} for t in TURNS]},
    ],
)
def test_a_conversation_is_one_document_with_both_sides(read, save, name, record):
    assert read(save(name, [record] * 2)) == ["user: Is it far?\nassistant: A mile."] * 2
    assert read(name, chat_template=json.dumps) == [json.dumps(TURNS)] * 2
    assert read(save("one.json", record)) == ["user: Is it far?\nassistant: A mile."]


def test_a_chat_template_that_refuses_names_the_record(read, save):
    def template(messages):
        raise RuntimeError("Roles must alternate")

    with pytest.raises(tw.InputError, match=r"a\.jsonl, line 1: .*Roles must alternate"):
        read(save("a.jsonl", [{"messages": TURNS}]), chat_template=template)


def test_records_under_another_name_get_a_notice_and_can_be_read(read, save, told, monkeypatch):
    script = f"window.posts.part0 = {json.dumps(TAGGED, indent=1)};\n"
    assert read(save("a.js", script)) == [script]
    assert "looks like JSON records" in told.text and "text_column=" in told.text
    assert read("a.js", text_column="post.full_text") == TEXTS
    piped = io.BytesIO("\n".join(map(json.dumps, POSTS)).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert read("-", text_column="text") == TEXTS


@pytest.mark.parametrize(("separator", "other"), [",;", ";,"])
def test_the_lines_inside_a_cell_are_never_taken_for_the_table(read, save, separator, other):
    cell = "Fix this:\n" + f"let a = 1{other} let b = 2\n" * 5 + f"text{other} the end"
    table = f'id{separator}reply\n1{separator}"{cell}"\n'
    assert read(save("a.csv", table)) == [cell]


def test_spaces_after_commas_are_dropped_only_if_the_header_has_them(read, save):
    assert read(save("a.csv", 'id, text\n1, one\n2, "two, three"\n')) == ["one", "two, three"]
    assert read(save("a.csv", "id,text\n1, one\n")) == [" one"]


@pytest.mark.parametrize(
    "content",
    ["The cat sat.\nA dog, a hen.\nA fox ran.\n", "The cat sat.\nA fox ran.\n", "Hi\nHo\nA, b\n"],
)
def test_a_csv_with_no_header_gets_both_ways_out(read, save, content):
    with pytest.raises(tw.InputError, match=r"no header.*[Aa]dd .*\.txt and give lines=True"):
        read(save("a.csv", content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.csv", "id,text\n1,None\n2,007\n3,\n"),
        ("train.tsv", "id\ttext\n1\tNone\n2\t007\n"),
        ("train.txt", "None\n007\n"),
        ("train.jsonl", '{"text": "None"}\n{"text": "007"}\n'),
    ],
)
def test_a_data_set_that_declares_no_features(read, save, monkeypatch, name, content):
    reached = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: reached.append(address) or [])
    save(f"set/{name}", content)
    assert read("hf:set") == ["None", "007"]
    assert not reached


def test_a_damaged_local_data_set_does_not_blame_the_connection(read, save):
    save("set/train.csv", 'id,text\n1,"open\n')
    with pytest.raises(tw.InputError, match="cannot be loaded") as refusal:
        read("hf:set")
    assert "connection" not in str(refusal.value)


@pytest.mark.parametrize("depth", [900, 2000])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"text":', "}"), ('{"a":[', "]}")])
def test_deep_nesting_is_refused(read, save, name, depth, opening, closing):
    save(name, opening * depth + '"words"' + closing * depth)
    with pytest.raises(tw.InputError):
        read(name)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_in_a_jsonl_file(read, save, indent):
    assert read(save("a.jsonl", json.dumps(POSTS, indent=indent))) == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '```json\n{"text": "a"}\n```', "Delete the ``` lines"),
        ("a.json", '// mine\n["a"]', "no comments"),
        ("a.json", '["a",\n]', "comma"),
        ("a.jsonl", '{"text": "a\\u0000"}', "NUL character"),
        ("a.txt", "Words.\n" * 30 + "More\0", "line 31 holds a NUL"),
        ("a.csv", "id,text\n1,a\n```\n", "line 3: 1 cell.*remove the row"),
    ],
    ids=lambda value: value[:8],
)
def test_a_slip_in_a_file_is_named(read, save, name, content, cause):
    with pytest.raises(tw.InputError, match=cause):
        read(save(name, content))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "fields",
    [
        {"A": 1, "B": 2, "C": 3, "D": 4, "answer": "b."},
        {"Choices": [1, 2, 3, 4], "answer": "(B)"},
        {"choices": {"d": 4, "c": 3, "b": 2, "a": 1}, "answer": "B"},
    ],
)
def test_a_quiz_as_people_write_it(save, name, fields):
    questions = read_quiz(save(name, [{"question": "1+1?"} | fields]), "utf-8")
    assert questions == [Question("Question: 1+1?\nA. 1\nB. 2\nC. 3\nD. 4", 1)]
