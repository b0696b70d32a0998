"""One record → its answers: by its shape, or else from the only field that could hold them."""

from collections.abc import Iterable, Mapping, Sequence

from tokenwheel.corpus.logs.messages import Answer, Conversation, answer_of, as_text, role_of
from tokenwheel.corpus.logs.names import ID_KEYS, kind_of_name
from tokenwheel.corpus.logs.shapes import CHUNK, Found, UnclearError, shapes_in
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.fields import is_null, leaves, letters_in, plain_text, values_at
from tokenwheel.errors import spelled

Fields = Mapping[str, object]
MIN_PROSE = 30  # letters that make a field a candidate, whatever its name
MAY_BE_ANSWERS = "reply", "neutral", "unknown"  # kinds of name
HISTORY = 100  # messages before a reply that are read, to see whether it repeats them


def answers_in(fields: Fields, path: str | None, named: bool = False) -> Found | None:
    """Returns what a model wrote in a record.

    `path` is the field to judge if the record has no known shape, or in any case if the user
    `named` it.
    """
    found = list(shapes_in(fields))
    if any(each.shape == CHUNK for each in found):
        raise UnclearError(CHUNK)
    history = next((each for each in found if each.messages), None)
    if path and named:
        found = [each for value in values_at(fields, path) for each in shapes_in(value, path)]
    replies, talks = _sorted(found, named)
    if replies:
        reply = _only(replies)
    elif path and not (named and talks):
        reply = _field_or_conversation(fields, path, talks)
    else:
        reply = _only([talk for talk in talks if kind_of_name(talk.path) != "given"] or talks)
    if not reply or reply.messages:
        return reply
    if reply.path and not named:
        _refuse_rivals(reply, fields)
    if not (history and history.messages):
        return reply
    for answer in reply.answers:
        conversation = Conversation()
        conversation.read(history.messages[-HISTORY:])
        conversation.add(answer)
    return reply._replace(shape=f"{reply.shape}, and not the history in {history.path!r}")


def _field_or_conversation(fields: Fields, path: str, talks: list[Found]) -> Found | None:
    """A conversation that ends with the assistant's turn may be the output, and not the history."""
    reply = _in_field(fields, path)
    if talk := _only([each for each in talks if _last_role(each) == "assistant"]):
        last = talk.answers[-1].text.strip()
        if not reply or all(each.text.strip() in ("", last) for each in reply.answers):
            return talk
        if kind_of_name(talk.path) != "given":
            raise _unclear([talk.path, path])
    return reply


def answer_field(records: Iterable[Fields]) -> str | None:
    """Returns the field that holds the answers in those of these records that have no shape."""
    candidates: dict[str, None] = {}
    brief: dict[str, None] = {}  # such as a gold answer of a word or two, which yields to any other
    unknown: dict[str, None] = {}
    last_values = {}
    has_shapes = False
    for fields in records:
        replies, talks = _sorted(list(shapes_in(fields)))
        has_shapes = has_shapes or bool(replies)
        if replies:
            continue
        # A conversation or a message explains its record, unless a question is left open.
        is_message = role_of(fields) or role_of(fields.get("message"))
        is_explained = is_message or any(_last_role(talk) != "user" for talk in talks)
        for path, value, _ in leaves(fields):
            last_values[path] = value
            kind = kind_of_name(path)
            text = None if is_conversation(value) else plain_text(value)
            if text is None or kind not in MAY_BE_ANSWERS or (is_explained and kind != "reply"):
                continue
            if kind == "unknown":
                if _is_prose(text):
                    unknown |= dict.fromkeys([path, *(talk.path for talk in talks)])
            elif kind == "reply" or len(text) >= MIN_PROSE:
                candidates[path] = None
            else:
                brief[path] = None
    found = [*(candidates or brief), *(() if has_shapes else unknown)]
    # Where a request failed, a null `response` stands in place of `response.text`.
    holders = {path.partition(".")[0] for path in found if "." in path}
    found = [path for path in found if path not in holders or last_values.get(path)]
    if len(found) > 1:
        raise _unclear(found)
    if not found and len(others := last_values.keys() - ID_KEYS) == 1:  # it needs no prose
        [path] = others
        if kind_of_name(path) in MAY_BE_ANSWERS and not is_conversation(last_values[path]):
            return path
    return found[0] if found else None


def _is_prose(text: str) -> bool:
    return letters_in(text[:1000]) >= MIN_PROSE and (" " in text or not text.isascii())


def _sorted(found: list[Found], named: bool = False) -> tuple[list[Found], list[Found]]:
    """Returns the replies, and the conversations in which the assistant has spoken."""
    replies = [each for each in found if not each.messages]
    replies = [each for each in replies if named or kind_of_name(each.path) != "given"]
    return replies, [each for each in found if "assistant" in map(role_of, each.messages or ())]


def _last_role(talk: Found) -> str | None:
    return role_of((talk.messages or [None])[-1])


def _only(found: Sequence[Found]) -> Found | None:
    """Joins what was found at one path. At several paths, it is not clear which is meant."""
    paths = list(dict.fromkeys(each.path for each in found))
    if len(paths) > 1:
        raise _unclear(paths)
    answers: list[Answer] = []
    for each in found:
        answers += Conversation().read(each.messages) if each.messages else each.answers
    return found[0]._replace(answers=answers) if found else None


def _refuse_rivals(reply: Found, fields: Fields) -> None:
    """Asks if another reply stands beside this one, unless it is a copy of its text."""
    for key, value in fields.items():
        is_rival = kind_of_name(key) == "reply" and not reply.path.startswith(key)
        text = value.strip() if is_rival and isinstance(value, str) else ""
        if text and not any(text in answer.text for answer in reply.answers):
            raise _unclear([reply.path, key])


def _in_field(fields: Fields, path: str) -> Found | None:
    values = [value for value in values_at(fields, path) if not _is_error(value)]
    kind = kind_of_name(path)
    if kind in ("reply", "neutral") and path.endswith("s"):  # each of `responses` is an answer
        values = [item for each in values for item in (each if isinstance(each, list) else [each])]
    elif kind != "reply" and len(values) > 1:
        values = ["\n".join(map(text_of, values))]
    # The thinking, the calls and the reason to finish go with an answer, but not with a prompt.
    around: dict[str, object] = {}
    if kind not in ("given", "other"):
        for holder in [fields, *values_at(fields, path.rpartition(".")[0])[:1]]:
            around |= holder if isinstance(holder, dict) else {}
    contents = [value if _is_blocks(value) else text_of(value) for value in values or [None]]
    answers = [answer_of(content, around) for content in contents]
    return (
        Found(f"the field {path!r}", answers, path) if values or not answers[0].is_empty else None
    )


def _is_error(value: object) -> bool:
    return any([*values_at(value, "error"), *values_at(value, "body.error")])


def _is_blocks(value: object) -> bool:
    match value:
        case [{"type": "text" | "thinking" | "tool_use"}, *_]:
            return True
    return False


def text_of(value: object) -> str:
    """Returns a field's text. A structured answer is judged as the JSON that the model wrote."""
    if is_null(value) or value == []:
        return ""
    return plain_text(value) or as_text(value)


def _unclear(paths: Sequence[str]) -> UnclearError:
    return UnclearError(
        "it is not clear which field holds the model's answers. "
        f"Give {spelled('text_column')} with one of: {', '.join(paths)}."
    )
