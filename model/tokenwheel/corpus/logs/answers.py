"""Finds the model's answers in one record of a log.

A record in a known API format (a "shape") is parsed as that format. In any other record, exactly
one field must look like an answer, and that field is read.
"""

from collections.abc import Iterable, Mapping, Sequence

from tokenwheel.corpus.logs.messages import Answer, Conversation, answer_of, as_text, role_of
from tokenwheel.corpus.logs.names import ID_KEYS, kind_of_name
from tokenwheel.corpus.logs.shapes import CHUNK, Found, UnclearError, shapes_in
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.fields import is_null, leaves, letters_in, plain_text, values_at
from tokenwheel.errors import spelled

Fields = Mapping[str, object]
MIN_PROSE = 30  # a field with this many letters may be an answer, whatever its name
MAY_BE_ANSWERS = "reply", "neutral", "unknown"  # values of `kind_of_name`
MAX_HISTORY = 100  # this many messages before a reply are read, to find loops across turns


def answers_in(fields: Fields, path: str | None, named: bool = False) -> Found | None:
    """Returns the answers that a model wrote in a record, or None if there are none.

    The field at `path` is read if the record is in no known API format. If `named` is true, the
    user chose that field, so it is always read.
    """
    found = list(shapes_in(fields))
    if any(each.shape == CHUNK for each in found):
        raise UnclearError(CHUNK)
    history = next((each for each in found if each.messages), None)
    if path and named:
        found = [each for value in values_at(fields, path) for each in shapes_in(value, path)]
    replies, conversations = _replies_and_conversations(found, named)
    if replies:
        reply = _merged(replies)
    elif path and not (named and conversations):
        reply = _field_or_conversation(fields, path, conversations)
    else:
        outputs = [each for each in conversations if kind_of_name(each.path) != "given"]
        reply = _merged(outputs or conversations)
    if not reply or reply.messages:
        return reply
    if reply.path and not named:
        _refuse_other_replies(reply, fields)
    if not (history and history.messages):
        return reply
    for answer in reply.answers:
        conversation = Conversation()
        conversation.read(history.messages[-MAX_HISTORY:])
        conversation.add(answer)
    return reply._replace(shape=f"{reply.shape}, and not the history in {history.path!r}")


def _field_or_conversation(fields: Fields, path: str, conversations: list[Found]) -> Found | None:
    """Returns a record's answers from either the field at `path` or one of its conversations.

    Only a conversation that ends with the assistant's turn is considered.
    """
    reply = _in_field(fields, path)
    if conversation := _merged([each for each in conversations if _last_role(each) == "assistant"]):
        last = conversation.answers[-1].text.strip()
        if not reply or all(each.text.strip() in ("", last) for each in reply.answers):
            return conversation
        if kind_of_name(conversation.path) != "given":
            raise _unclear([conversation.path, path])
    return reply


def answer_field(records: Iterable[Fields]) -> str | None:
    """Guesses which field holds the model's answers, from the fields' names and text.

    Returns the field's path, or None if no field fits. Raises UnclearError if several fit.
    """
    candidates: dict[str, None] = {}
    brief: dict[str, None] = {}  # short fields such as gold answers, used as a last resort
    unknown: dict[str, None] = {}
    last_values = {}
    has_shapes = False
    for fields in records:
        replies, conversations = _replies_and_conversations(list(shapes_in(fields)))
        has_shapes = has_shapes or bool(replies)
        if replies:
            continue
        # If the record is a message, or has a conversation that does not end with the user's turn,
        # then only a field that is named like a reply can be another answer.
        is_message = role_of(fields) or role_of(fields.get("message"))
        has_chat = is_message or any(_last_role(each) != "user" for each in conversations)
        for path, value, _ in leaves(fields):
            last_values[path] = value
            kind = kind_of_name(path)
            text = None if is_conversation(value) else plain_text(value)
            if text is None or kind not in MAY_BE_ANSWERS or (has_chat and kind != "reply"):
                continue
            if kind == "unknown":
                if _is_prose(text):
                    unknown |= dict.fromkeys([path, *(each.path for each in conversations)])
            elif kind == "reply" or len(text) >= MIN_PROSE:
                candidates[path] = None
            else:
                brief[path] = None
    found = [*(candidates or brief), *(() if has_shapes else unknown)]
    # Where a request failed, a null `response` stands in place of `response.text`.
    parents = {path.partition(".")[0] for path in found if "." in path}
    found = [path for path in found if path not in parents or last_values.get(path)]
    if len(found) > 1:
        raise _unclear(found)
    # If there is only one field besides the id, it is the answer even if it is not prose.
    if not found and len(others := last_values.keys() - ID_KEYS) == 1:
        [path] = others
        if kind_of_name(path) in MAY_BE_ANSWERS and not is_conversation(last_values[path]):
            return path
    return found[0] if found else None


def _is_prose(text: str) -> bool:
    return letters_in(text[:1000]) >= MIN_PROSE and (" " in text or not text.isascii())


def _replies_and_conversations(
    found: list[Found], named: bool = False
) -> tuple[list[Found], list[Found]]:
    """Separates `found` into single replies and conversations in which the assistant speaks.

    A reply in a field such as `request` or `gold` is dropped, unless the user named that field.
    """
    replies = [each for each in found if not each.messages]
    replies = [each for each in replies if named or kind_of_name(each.path) != "given"]
    return replies, [each for each in found if "assistant" in map(role_of, each.messages or ())]


def _last_role(conversation: Found) -> str | None:
    return role_of((conversation.messages or [None])[-1])


def _merged(found: Sequence[Found]) -> Found | None:
    paths = list(dict.fromkeys(each.path for each in found))
    if len(paths) > 1:
        raise _unclear(paths)
    answers: list[Answer] = []
    for each in found:
        answers += Conversation().read(each.messages) if each.messages else each.answers
    return found[0]._replace(answers=answers) if found else None


def _refuse_other_replies(reply: Found, fields: Fields) -> None:
    for key, value in fields.items():
        is_other_reply = kind_of_name(key) == "reply" and not reply.path.startswith(key)
        text = value.strip() if is_other_reply and isinstance(value, str) else ""
        if text and not any(text in answer.text for answer in reply.answers):
            raise _unclear([reply.path, key])


def _in_field(fields: Fields, path: str) -> Found | None:
    """Returns the answers in the field at `path`.

    Thinking and tool calls are taken from the neighbouring fields.
    """
    values = [value for value in values_at(fields, path) if not _is_error(value)]
    kind = kind_of_name(path)
    if kind in ("reply", "neutral") and path.endswith("s"):  # each of `responses` is an answer
        values = [item for each in values for item in (each if isinstance(each, list) else [each])]
    elif kind != "reply" and len(values) > 1:
        values = ["\n".join(map(text_of, values))]
    # The thinking, tool calls and finish reason go with an answer, but not with a prompt.
    siblings: dict[str, object] = {}
    if kind not in ("given", "other"):
        for parent in [fields, *values_at(fields, path.rpartition(".")[0])[:1]]:
            siblings |= parent if isinstance(parent, dict) else {}
    contents = [value if _is_blocks(value) else text_of(value) for value in values or [None]]
    answers = [answer_of(content, siblings) for content in contents]
    if not values and answers[0].is_empty:
        return None
    return Found(f"the field {path!r}", answers, path)


def _is_error(value: object) -> bool:
    return any([*values_at(value, "error"), *values_at(value, "body.error")])


def _is_blocks(value: object) -> bool:
    match value:
        case [{"type": "text" | "thinking" | "tool_use"}, *_]:
            return True
    return False


def text_of(value: object) -> str:
    if is_null(value) or value == []:
        return ""
    return plain_text(value) or as_text(value)


def _unclear(paths: Sequence[str]) -> UnclearError:
    return UnclearError(
        "it is not clear which field holds the model's answers. "
        f"Give {spelled('text_column')} with one of: {', '.join(paths)}."
    )
