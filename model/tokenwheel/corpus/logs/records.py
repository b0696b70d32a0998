"""Finds the answers in a file's records. The first 100 records decide which field holds them."""

import itertools
from collections.abc import Iterator

from tokenwheel.corpus.logs.account import Account
from tokenwheel.corpus.logs.answers import Fields, answer_field, answers_in, text_of
from tokenwheel.corpus.logs.messages import Answer, Conversation, role_of
from tokenwheel.corpus.logs.names import ID_KEYS, kind_of_name
from tokenwheel.corpus.logs.shapes import MESSAGE, Found, UnclearError, is_segment, transcript
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns
from tokenwheel.corpus.records.fields import Record, key_of, values_at
from tokenwheel.corpus.records.template import Template

RecordAnswers = tuple[str, str | int, Found]  # a record's place, its id and its answers
CONVERSATION_KEYS = "conversation_id", "session_id", "sessionId", "thread_id", "chat_id"


def answers_of_records(
    name: str, records: Iterator[Record], reading: Reading, account: Account
) -> Iterator[RecordAnswers]:
    """Yields (location in the file, id, answers) for each record that has a model's answers.

    The other records are counted in `account` as left out.
    """
    head = list(itertools.islice(records, columns.GUESS_FROM))
    if not head:
        return
    if all(is_segment(fields) for _, fields in head) and not reading.template:
        yield name, 1, transcript([fields for _, fields in itertools.chain(head, records)])
        return
    columns.require_asked(name, head, records, reading)
    is_chosen = bool(reading.text_column or reading.template)
    messages = _MessagePerRecord()
    place = name
    has_answers = False
    try:
        path = reading.text_column if is_chosen else answer_field(each for _, each in head)
        for number, (place, fields) in enumerate(itertools.chain(head, records), 1):
            # lm-eval writes each sample again for every filter of its task.
            if "resps" in fields and fields.get("filter") != head[0][1].get("filter"):
                account.leave_out("record", "repeated under another filter.", place)
                continue
            if reading.template:
                found = _filled(Template(reading.template), fields)
            else:
                found = answers_in(fields, path, is_chosen)
            # The logger may have renamed the field since the first records.
            if not (found or is_chosen) and number > len(head):
                new_path = answer_field([fields])
                if new_path and (not has_answers or kind_of_name(new_path) == "reply"):
                    path = new_path
                    found = answers_in(fields, path)
            is_input = messages.add(fields, found)
            answers = found.answers if found else []
            if fields.get("error") and all(answer.is_empty for answer in answers):
                account.leave_out("record", "the request failed.", place)
            elif found and answers:
                has_answers = True
                yield place, _id_of(fields) or number, found
            elif is_input:
                account.leave_out("record", "a message that the model did not write.", place)
            else:
                account.leave_out("record", "no answer was found in it.", place)
    except UnclearError as error:
        raise UnclearError(f"{place}: {error}") from error


def _filled(template: Template, fields: Fields) -> Found | None:
    texts = {name: "\n".join(map(text_of, values_at(fields, name))) for name in template.names}
    return Found("the template", [Answer(template.fill(texts))]) if any(texts.values()) else None


def _id_of(fields: Fields) -> str:
    ids = (fields.get(key_of(fields, name) or "") for name in ID_KEYS)
    return next((str(id_) for id_ in ids if isinstance(id_, str | int)), "")


class _MessagePerRecord:
    """Tracks a conversation in a log that has one message in each record."""

    def __init__(self) -> None:
        self.conversation: Conversation | None = None
        self.id: list[object] = []

    def add(self, fields: Fields, found: Found | None) -> bool:
        """Tracks one record, and returns True if it is a message that the model did not write."""
        if (id_ := [fields.get(key) for key in CONVERSATION_KEYS]) != self.id:
            self.id = id_
            self.conversation = None
        message = fields if role_of(fields) else fields.get("message")
        if not found and role_of(message):
            # Until someone else speaks, the assistant's messages may be unrelated responses.
            self.conversation = self.conversation or Conversation()
            self.conversation.read([message])
            return True
        if found and found.shape == MESSAGE and self.conversation:
            self.conversation.add(found.answers[0])
        return False
