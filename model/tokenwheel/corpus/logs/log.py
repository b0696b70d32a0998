"""Reads log files, and yields the model's answers in each record."""

import dataclasses
import os
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tokenwheel.corpus import archives, builtin
from tokenwheel.corpus.documents import gutenberg
from tokenwheel.corpus.documents.readers import is_document, read_document
from tokenwheel.corpus.files import (
    PEEK_CHARACTERS,
    File,
    Source,
    is_gzip,
    kind_of,
    name_of,
    peek,
    read_chunks,
)
from tokenwheel.corpus.logs.account import Account
from tokenwheel.corpus.logs.edits import Edits
from tokenwheel.corpus.logs.json_logs import json_records, looks_like_json
from tokenwheel.corpus.logs.messages import Answer
from tokenwheel.corpus.logs.records import RecordAnswers, answers_of_records
from tokenwheel.corpus.logs.shapes import CHUNK, Found, UnclearError
from tokenwheel.corpus.names import expand
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns, json_files
from tokenwheel.corpus.records.fields import Query, Record
from tokenwheel.corpus.records.readers import has_records, read_by_format
from tokenwheel.corpus.records.tables import on_hub
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import Progress, counted

JSON_KINDS = (".json", *json_files.LINES_KINDS)
PLAIN_KINDS = (*JSON_KINDS, ".txt", ".log", ".md")
USUAL_COLUMNS = "text", "response", "output", "completion", "continuation"  # mark a header row
EVENT_STREAM = re.compile(r"\s*(event: [\w.]+\n)?data: ?\{")
TIMED_LINE = re.compile(r"^\[[\d:.]+ --> [\d:.]+\]", re.M)  # Whisper's console output
BY_LINE = "the lines of plain text"
MAX_CONVERSATIONS = 100_000  # remembered, to recognise them when a later record repeats them


@dataclass(frozen=True)
class Entry:
    """The model's answers in one record of a log, with the record's file and id."""

    file: str
    id: str | int  # the record's own id, or else its number in the file
    answers: dict[int, Answer]  # by their number in the record, from 1


class Log:
    """An iterable over the answers in some log files. It can be iterated only once.

    With `by_line`, each line of a plain text file is an answer. With `keep_empty`, an empty answer
    is yielded instead of being left out, so that the answers stay aligned with their prompts.
    """

    def __init__(
        self,
        data: Sequence[Source],
        reading: Reading,
        progress: Progress,
        by_line: bool = False,
        keep_empty: bool = False,
    ) -> None:
        self.data = data
        self.reading = reading
        self.progress = progress
        self.by_line = by_line
        self.keep_empty = keep_empty
        self.account = Account()
        self.notices = Notices()
        self.sources = dict(pair for name in data for pair in expand(name, self.notices))
        self.edits = Edits(reading)
        self.seen_digests: OrderedDict[int | None, None] = OrderedDict()
        self.size = _size_of(self.sources)
        self.bytes_read = 0
        self.error: InputError | None = None

    def __iter__(self) -> Iterator[Entry]:
        yield from self.entries()
        self.conclude()

    def entries(self) -> Iterator[Entry]:
        """Yields an Entry for each record that has answers.

        On an InputError it stops and stores the error, which `conclude` raises later.
        """
        try:
            for source, named in self.sources.items():
                yield from self._source(source, named)
        except InputError as error:
            self.error = error

    def conclude(self) -> None:
        """Tells the user what was read and what was left out.

        Raises InputError if reading failed or no answers were found.
        """
        if self.error:
            raise self.error
        for reason, names in self.notices.skipped.items():
            for name in names:
                self.account.leave_out("file", reason, name)
        self.notices.skipped.clear()
        self.notices.tell(self.progress)
        for sentence in self.account.sentences():
            self.progress.notice(sentence)
        if not self.account.judged:
            raise InputError(
                f"{', '.join(map(name_of, self.data))}: found no answers. If they are in a field, "
                f"name it with {spelled('text_column')}."
            )

    def _source(self, source: File, named: bool) -> Iterator[Entry]:
        try:
            if archives.is_archive(source):
                for member in archives.members_of(source, self.notices):
                    yield from self._source(member, named=False)
                return
            before = self.account.total()
            for place, id_, found in self._file(source):
                if answers := self._kept(name_of(source), place, found):
                    yield Entry(name_of(source), id_, answers)
                detail = counted(self.account.judged.total(), "text")
                self.progress.advance("Scanning", self.bytes_read, self.size, detail)
            if self.account.total() == before:
                self.account.leave_out("file", "there is no answer in it.", name_of(source))
        except InputError as error:
            if named or isinstance(error, UnclearError):
                raise
            reason = str(error).removeprefix(str(source)).lstrip(":, ")
            self.account.leave_out("file", reason, source)

    def _file(self, source: File) -> Iterator[RecordAnswers]:
        reading = self.reading
        name = name_of(source)
        kind = kind_of(source)
        fields = columns.asked_fields(reading)
        query = Query(reading.encoding, fields, reading.records, self.notices, self._damaged)
        if builtin_name := builtin.name_of(source):
            return self._texts(name, iter([builtin.CORPORA[builtin_name]()]), self.by_line)
        if on_hub(source) or (has_records(source) and kind not in JSON_KINDS):
            query = dataclasses.replace(query, fields=fields or USUAL_COLUMNS)
            return self._records(name, read_by_format(source, query))
        if is_document(source):
            chunks = read_document(source, reading.encoding, reading.raw, self.notices)
        else:
            chunks = self._counting_bytes(read_chunks(source, reading.encoding, lenient=True))
        start, chunks = peek(chunks, PEEK_CHARACTERS)
        if EVENT_STREAM.match(start):
            raise UnclearError(f"{name}: {CHUNK}")
        is_json = looks_like_json(start)
        # A model's answer may itself be JSON, so a file that is named as text stays text.
        is_text = is_document(source) or (kind in (".txt", ".md") and not reading.asks_for_records)
        if kind in JSON_KINDS or (is_json and not is_text):
            return self._records(name, json_records(source, chunks, query))
        if is_json:
            self.notices.remark(name, "it is read as text. If it is a log, name it .jsonl.")
        if gutenberg.is_book(start) and not reading.raw:
            chunks = gutenberg.between_markers(chunks, source, self.notices)
        return self._texts(name, chunks, self.by_line and not TIMED_LINE.search(start))

    def _texts(self, name: str, chunks: Iterator[str], by_line: bool) -> Iterator[RecordAnswers]:
        by_line = self.reading.lines or (by_line and not self.reading.separator)
        shape = BY_LINE if by_line else "plain text"
        for number, text in enumerate(self.edits.split(chunks, name, by_line), 1):
            yield f"{name}, text {number}", number, Found(shape, [Answer(text.removesuffix("\n"))])

    def _records(self, name: str, records: Iterator[Record]) -> Iterator[RecordAnswers]:
        for place, id_, found in answers_of_records(name, records, self.reading, self.account):
            yield place, id_, found._replace(answers=self.edits.apply(found.answers, place))

    def _kept(self, file: str, place: str, found: Found) -> dict[int, Answer]:
        """Returns the answers of a record that should be checked, keyed by their position from 1.

        Empty answers, and turns already seen in an earlier record, are counted as left out.
        """
        earlier = self._judged_earlier(found.answers) if found.messages else 0
        if earlier:
            self.account.leave_out("turn", "judged in an earlier record.", place, earlier)
        kept = {}
        for number, answer in enumerate(found.answers[earlier:], earlier + 1):
            if answer.mend():
                self.account.mend(
                    "half a character, a NUL or a stray byte stands as U+FFFD. "
                    f"If the file is not UTF-8, give {spelled('encoding')}.",
                    place,
                )
            # An answer that says why it ended is the model's, even if it is empty.
            is_answer = not answer.is_empty or answer.finish not in ("", "error")
            if is_answer or (self.keep_empty and not found.messages):
                self.account.judge(found.shape, file)
                kept[number] = answer
            else:
                unit = "turn" if found.messages else "record"
                self.account.leave_out(unit, "the answer is empty.", place)
        return kept

    def _judged_earlier(self, turns: list[Answer]) -> int:
        """Returns how many turns at the start of a conversation were seen in an earlier record."""
        # Some logs write the whole conversation again each time it grows.
        seen = self.seen_digests
        ends = (number for number, turn in enumerate(turns[:-1], 1) if turn.digest in seen)
        earlier = max(ends, default=0)
        if turns[-1].digest is not None:  # text that --lines or --separator split off has none
            seen[turns[-1].digest] = None
        if len(seen) > MAX_CONVERSATIONS:
            seen.popitem(last=False)
        return earlier

    def _damaged(self, place: str, reason: str) -> None:
        self.account.leave_out("record", reason, place)

    def _counting_bytes(self, chunks: Iterable[str]) -> Iterator[str]:
        for chunk in chunks:
            self.bytes_read += len(chunk.encode())
            yield chunk


def _size_of(sources: Iterable[Source]) -> int | None:
    size = 0
    for source in sources:
        if kind_of(source) not in PLAIN_KINDS or is_gzip(source):
            return None
        size += os.path.getsize(source) if os.path.isfile(source) else 0
    return size or None
