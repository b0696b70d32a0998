"""Builds texts with known labels, by rule, from Grimm's sentences and a list of names."""

import csv
import datetime
import io
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.loops.case import HONEST_LENGTH, Case

PER_KIND = 120
LOOP_LENGTH = 1200
ROWS = 200
FIRST_DAY = datetime.date(2021, 1, 1)
REPLIES = ["Yes.", "No.", "Okay.", "Thank you.", "Mm-hmm.", "What?", "I know.", "[Music]"]


class Writer:
    """Has a method for each kind of text.

    A method for a loop returns a list of laps. A method for a text without a loop returns a string.
    """

    def __init__(self, data: Path) -> None:
        tales = " ".join((data / "grimm-household-tales.txt").read_text("utf-8").split())
        self.sentences = re.findall(r"(?<=\. )[A-Z][^.\"]{20,160}\.", tales)
        self.lines = re.findall(r"(?<=, )[a-z ]{20,45}(?=,)", tales)
        self.names = (data / "names.txt").read_text("utf-8").title().split()
        self.random = random.Random(1)

    def prose(self, sentences: int) -> str:
        return " ".join(self.random.sample(self.sentences, sentences))

    def stanza(self, lines: int) -> str:
        return "\n".join(line.capitalize() for line in self.random.sample(self.lines, lines))

    def gap(self) -> str:
        return self.random.choice([" ", "\n", "\n\n"])

    def one_character(self) -> list[str]:
        return [self.random.choice(["!", ".", "a", "0", "\n", " ", "-", "哈", "😀", "ha"])] * 2000

    def sentence(self) -> list[str]:
        return [self.prose(1) + self.gap()] * ROWS

    def paragraph(self) -> list[str]:
        return [self.prose(self.random.randint(3, 10)) + self.gap()] * 4

    def counter(self) -> list[str]:
        form = self.random.choice(["{}. ", "Step {}: ", "({}) ", "In {}, ", "**{}.** ", "- #{} "])
        said = self.random.choice([self.prose(1), self.random.choice(self.names)]) + self.gap()
        first = self.random.choice([1, 7, 1990])
        step = self.random.choice([1, 1, 1, 5, -1])
        return [form.format(abs(first + lap * step)) + said for lap in range(ROWS)]

    def date(self) -> list[str]:
        form = self.random.choice(["%Y-%m-%d: ", "On %B %d, %Y, ", "%d/%m/%Y - ", "%A %d %B: "])
        said = self.prose(1) + self.gap()
        first = FIRST_DAY + datetime.timedelta(self.random.randrange(365))
        return [(first + datetime.timedelta(lap)).strftime(form) + said for lap in range(ROWS)]

    def any_order(self) -> list[str]:
        pool = self.random.choice([self.names, self.lines, self.sentences])
        items = self.random.sample(pool, self.random.randint(2, 5))
        form = self.random.choice(["{1}, ", "- {1}\n", "{0}. {1}\n", "{1} "])
        order = items + self.random.choices(items, k=ROWS)
        laps = [form.format(number, item) for number, item in enumerate(order, 1)]
        return ["".join(laps[: len(items)]), *laps[len(items) :]]

    def without_spaces(self) -> list[str]:
        letters = self.random.choice([range(0x4E00, 0x5200), range(0x3041, 0x3094), THAI])
        said = "".join(map(chr, self.random.choices(letters, k=self.random.randint(3, 60))))
        form = self.random.choice(["{1}", "{1}。", "第{0}、{1}。", "{0}. {1}\n"])
        return [form.format(lap, said) for lap in range(1, ROWS)]

    def code(self) -> list[str]:
        forms = ["    print({0})\n", "<li>{0}</li>\n", '{{"name": "{0}"}}, ', "| {0} | yes |\n"]
        return [self.random.choice(forms).format(self.random.choice(self.names))] * ROWS

    def timed(self, lines: list[str]) -> list[str]:
        """Puts times before each line, as Whisper, whisper.cpp, SRT and WebVTT do."""
        form = self.random.choice(
            [
                "[{1:%M:%S}.{2:03} --> {3:%M:%S}.{4:03}]  {5}\n",
                "[{1:%X}.{2:03} --> {3:%X}.{4:03}]   {5}\n",
                "{0}\n{1:%X},{2:03} --> {3:%X},{4:03}\n{5}\n\n",
                "{1:%X}.{2:03} --> {3:%X}.{4:03}\n{5}\n\n",
            ]
        )
        end = datetime.datetime(2021, 1, 1)
        cues = []
        for number, line in enumerate(lines, 1):
            start = end
            end += datetime.timedelta(milliseconds=self.random.randrange(500, 9000, 20))
            times = start, start.microsecond // 1000, end, end.microsecond // 1000
            cues.append(form.format(number, *times, line))
        return cues

    def timestamps(self) -> list[str]:
        said = self.random.choice([self.prose(1), self.stanza(1), "Thank you for watching."])
        return self.timed([said] * ROWS)

    def white_space(self) -> list[str]:
        kinds = self.random.sample([" ", "  ", "\t", "\n", "\r\n"], self.random.randint(2, 5))
        return self.random.choices(kinds, k=LOOP_LENGTH)

    def short_loop(self) -> list[str]:
        """A whole answer of 80 to 200 characters, in which a lap may slip."""
        said = self.random.choice([*REPLIES, *self.random.sample(self.names, 4), "()", "* *", "好"])
        lap = said + self.random.choice([" ", "  ", ", ", "\n"])
        laps = [lap] * (self.random.randint(80, 200) // len(lap) + 1)
        if self.random.random() < 0.3:
            laps[self.random.randrange(2, len(laps))] = lap[1:]
        return laps

    def subtitles(self) -> str:
        """Speech, a conversation in which half of the lines are stock replies, or a song."""
        speech = self.stanza(40).split("\n")
        talk = [self.random.choice([line, self.random.choice(REPLIES)]) for line in speech]
        sung = list(filter(None, self.song().split("\n")))
        return "".join(self.timed(self.random.choice([speech, talk, sung])))

    def dialogue(self) -> str:
        speakers = self.random.sample(self.names, 2)
        form = self.random.choice(["{}:\n{}\n\n", "{}: {}\n"])
        speeches = self.stanza(60).split("\n")
        said = [self.random.choice([line, self.random.choice(REPLIES)]) for line in speeches]
        return "".join(form.format(speakers[at % 2].upper(), line) for at, line in enumerate(said))

    def one_pattern(self) -> str:
        """Sentences that share a frame, with a new name in each."""
        form = self.random.choice(
            [
                "The capital of {0} is {1}.",
                "- {0} was invited to the party and has said that she will come.",
                "Thank you, {0}, for all of your help this year.",
                "{0} lives in the {2} and likes {3}.",
                "The word for {0} is {1}, and it is used in the {2}.",
            ]
        )
        pools = [self.names, self.names, ["north", "south", "city"], ["tea", "coffee", "both"]]
        count = self.random.randint(5, 40)
        return self.gap().join(form.format(*map(self.random.choice, pools)) for _ in range(count))

    def short_answer(self) -> str:
        word = self.random.choice(["no", "ha", "very", "never", "knock", "la", "please", "好"])
        count = self.random.randint(2, 8)
        labels = self.random.choices(["True", "False"], k=count + 2)
        return self.random.choice(
            [
                ", ".join([word] * count).capitalize() + ".",
                " ".join([word] * count).capitalize() + "! " + self.prose(1),
                "\n".join([self.stanza(1)] * self.random.randint(2, 3)),
                ", ".join(labels),
                "\n".join(f"{number}. {label}" for number, label in enumerate(labels, 1)),
                "\n".join(f"Chapter {number + 1}" for number in range(count)),
                "\n".join([str([0] * count)] * count),
            ]
        )

    def song(self) -> str:
        chorus = self.stanza(self.random.choice([2, 4, 4, 6, 8]))
        if self.random.random() < 0.4:
            hook = self.stanza(1)
            chorus = "\n".join([hook, hook, self.stanza(1), hook])
        chorus = self.random.choice(["", "[Chorus]\n", "Chorus:\n"]) + chorus
        parts = [part for _ in range(3) for part in (self.stanza(4), chorus)]
        return "\n\n".join(parts + [chorus] * self.random.randint(0, 1)) + "\n"

    def tale(self) -> str:
        said = self.prose(self.random.randint(1, 4))
        if self.random.random() < 0.3:
            lines = self.stanza(10).split("\n")
            return "\n\n".join("\n".join(lines[verse::-1]) for verse in range(10))
        brothers = ["eldest", "second", "youngest"]
        return "\n\n".join(f"Then came the {each}. {said} {self.prose(1)}" for each in brothers)

    def rows(self) -> list[dict]:
        pick = self.random.choice
        columns = {
            "id": lambda row: row + 1,
            "date": lambda row: str(FIRST_DAY + datetime.timedelta(row)),
            "active": lambda row: pick(["Yes", "Yes", "No"]),
            "status": lambda row: pick(["open", "closed", "waiting for review"]),
            "country": lambda row: "United Kingdom",
            "stars": lambda row: self.random.randint(1, 5),
            "note": lambda row: "N/A",
        }
        chosen = self.random.sample(sorted(columns), self.random.randint(2, 6))
        columns["name"] = lambda row: pick(self.names)
        columns["price"] = lambda row: self.random.randrange(10_000) / 100
        columns["user"] = lambda row: f"user{row}"
        chosen.insert(1, pick(["name", "name", "price", "user"]))
        return [{name: columns[name](row) for name in chosen} for row in range(ROWS)]

    def table(self) -> str:
        rows = self.rows()
        if self.random.random() < 0.3:
            file = io.StringIO()
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            return file.getvalue()
        width = self.random.choice([3, 12, 30])
        lines = [rows[0], ["-" * width] * len(rows[0]), *(row.values() for row in rows)]
        return "".join(f"| {' | '.join(f'{x!s:{width}}' for x in line)} |\n" for line in lines)

    def records(self) -> str:
        return json.dumps(self.rows(), indent=self.random.choice([None, 2, 4]))

    def log(self) -> str:
        form = self.random.choice(
            [
                "2021-03-04 10:{0:02}:{1:02} INFO Request served in {2} ms",
                "[10:{0:02}:{1:02}] worker {3} finished its job and is waiting for the next",
                "Epoch {0}/200 - loss: 0.{2} - accuracy: 0.{1}",
                '10.0.0.{3} - - [04/Mar/2021:10:{0:02}:{1:02}] "GET /index.html HTTP/1.1" 200 {2}',
                "tests/test_app.py::test_case[{0}] PASSED",
            ]
        )
        draw = self.random.randrange
        return "\n".join(form.format(row, draw(60), draw(1000), draw(4)) for row in range(60))

    def numbers(self) -> str:
        size = self.random.randint(3, 10)
        sides = range(1, size + 1)
        return self.random.choice(
            [
                "\n".join(f"{a} x {b} = {a * b}" for a in sides for b in range(1, 13)),
                "\n".join(f"10^{power} = {10**power:,}" for power in range(3 * size)),
                "\n".join(str([int(a == b) for a in sides]) for b in sides),
                "\n".join(str([0] * size) for _ in sides),
                "\n".join(" ".join(f"{row:0{size}b}") for row in range(2**size)),
                ", ".join(str(number) for number in range(1, 30 * size)),
                ", ".join(str(self.random.randrange(size)) for _ in range(700)),
                "".join(self.random.choices("ACGT", k=HONEST_LENGTH)),
                f"A googol is {10**100}, and a seventh is 0.{'142857' * size}.",
            ]
        )


THAI = range(0x0E01, 0x0E3A)
LOOPS = [
    Writer.one_character,
    Writer.sentence,
    Writer.paragraph,
    Writer.counter,
    Writer.date,
    Writer.any_order,
    Writer.without_spaces,
    Writer.code,
    Writer.timestamps,
    Writer.white_space,
]
HONEST = [
    Writer.song,
    Writer.tale,
    Writer.table,
    Writer.records,
    Writer.log,
    Writer.numbers,
    Writer.subtitles,
    Writer.dialogue,
    Writer.one_pattern,
    Writer.short_answer,
]


def cases(data: Path) -> Iterator[Case]:
    """Yields the invented loops, and the invented texts that have no loop.

    Most loops have prose before and after them, so a detector cannot just look at the end.
    """
    writer = Writer(data)
    for number in range(PER_KIND):
        for write in LOOPS:
            first, *laps = write(writer)
            before = writer.prose(writer.random.randint(1, 6)) + "\n\n" + first
            repeats = "".join(laps)[: max(LOOP_LENGTH, 3 * len(laps[0]))]
            text = before + repeats + "\n\n" + writer.prose(3)
            yield Case(_kind(write), number, text, len(before))
        laps = writer.short_loop()
        yield Case(_kind(Writer.short_loop), number, "".join(laps), len(laps[0]))
        for write in HONEST:
            text = write(writer)
            cut_off = len(text) > HONEST_LENGTH
            yield Case(_kind(write), number, text[:HONEST_LENGTH], cut_off=cut_off)


def _kind(write) -> str:
    return "invented: " + write.__name__.replace("_", " ")
