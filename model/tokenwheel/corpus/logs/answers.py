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
    candidates: dict[str, dict[str, None]] = {"reply": {}, "neutral": {}, "unknown": {}}
    paths = set()
    has_shapes = False
    for fields in records:
        replies, talks = _sorted(list(shapes_in(fields)))
        has_shapes = has_shapes or bool(replies)
        if replies:
            continue
        # A conversation or a message explains its record, unless a question is left open.
        is_explained = role_of(fields) or role_of(fields.get("message"))
        is_explained = is_explained or any(_last_role(talk) != "user" for talk in talks)
        for path, value, _ in leaves(fields):
            paths.add(path)
            kind = kind_of_name(path)
            text = None if is_conversation(value) else plain_text(value)
            if text is None or kind not in candidates or (is_explained and kind != "reply"):
                continue
            if kind != "unknown":
                candidates[kind][path] = None
            elif _is_prose(text):
                candidates[kind] |= dict.fromkeys([path, *(talk.path for talk in talks)])
    found = [*(candidates["reply"] or candidates["neutral"])]
    found += () if has_shapes else candidates["unknown"]
    if len(found) > 1:
        raise _unclear(found)
    if not found and len(others := paths - set(ID_KEYS)) == 1:
        found = [path for path in others if kind_of_name(path) in candidates and not talks]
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
    values = values_at(fields, path)
    if not values:
        return None
    kind = kind_of_name(path)
    is_answer = kind in ("reply", "neutral")
    if is_answer and path.endswith("s"):  # as in `responses`: each item is an answer
        values = [item for each in values for item in (each if isinstance(each, list) else [each])]
    texts = list(map(text_of, values))
    if kind != "reply" and not path.endswith("s"):
        texts = ["\n".join(texts)]
    # The record's thinking and its reason to finish go with its answer, and not with its prompt.
    around = fields if is_answer or kind == "unknown" else None
    return Found(f"the field {path!r}", [answer_of(text, around) for text in texts], path)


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
