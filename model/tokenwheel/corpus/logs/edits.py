"""Applies --remove, --separator and --lines to the answers in a log."""

import itertools
from collections.abc import Iterable, Iterator

from tokenwheel.corpus import editing
from tokenwheel.corpus.editing import END
from tokenwheel.corpus.files import lines_of
from tokenwheel.corpus.logs.messages import Answer, mended
from tokenwheel.corpus.reading import Reading

LONGEST_BLANK = 80  # characters; a longer run of white space between two separators is an answer


class Edits:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.removers = [editing.remover(pattern) for pattern in reading.remove]

    def split(self, chunks: Iterable[str], name: str, by_line: bool) -> Iterator[str]:
        """Applies --remove to a text, and yields the parts between occurrences of --separator.

        If `by_line` is true, the text is also split at each newline.
        """
        chunks = itertools.chain(map(mended, chunks), [END])
        for remover in self.removers:
            chunks = remover(chunks)
        if self.reading.separator:
            chunks = editing.split_at(self.reading.separator, chunks)
        if by_line:
            chunks = (chunk.replace("\n", END) for chunk in chunks)
        for ended in lines_of(chunks, name, END):
            text = ended.removesuffix(END)
            if text.strip() or len(text) > LONGEST_BLANK:
                yield text

    def apply(self, answers: list[Answer], place: str) -> list[Answer]:
        if not (self.removers or self.reading.lines or self.reading.separator):
            return answers
        edited = []
        for answer in answers:
            texts = list(self.split([answer.text], place, self.reading.lines))
            answer.text = texts[0] if texts else ""
            answer.thinking = self._removed(answer.thinking)
            answer.calls = [(name, self._removed(given)) for name, given in answer.calls]
            for turn in answer.turns:
                turn.action = self._removed(turn.action)
            edited += [answer, *map(Answer, texts[1:])]
        return edited

    def _removed(self, text: str) -> str:
        for remover in self.removers:
            text = "".join(remover([mended(text), END])).removesuffix(END)
        return text
