"""The result of `compare`."""

from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.display import Reported
from tokenwheel.measures.repetition import Unit
from tokenwheel.result import Result


class Tried(Result):
    """A setting that a search measured."""

    name: str
    rep_4: float | None = None
    perplexity: float | None = None
    accuracy: float | None = None
    stuck: float | None = None
    real_words: float | None = None
    distance: float  # from the human row, or from an accuracy of 1


class Recommendation(Result):
    """Found on half of the prompts. The comparison's rows are from the other half."""

    name: str
    flags: str
    confirmed: bool
    by_accuracy: bool = False
    differs: list[str] = []  # the measures that keep it from being confirmed
    engines: dict[str, str] = {}  # what to paste, or why nothing gives this wheel
    search_prompts: int
    tried: list[Tried]


class Comparison(Reported, Result):
    rows: list[Row]
    model: str | None = None
    model_written: bool = False  # the reference row is a corpus that a model wrote
    prompts: list[str] = []
    answers: list[list[str]] = []  # of each prompt
    groups: list[str | None] = []  # likewise
    samples: int = 1
    max_new_tokens: int | None = None
    seed: int | None = None
    unit: Unit = "word"
    recommendation: Recommendation | None = None
    unfinished: list[str] = []  # strategies that an interruption or a failure left out
    notices: list[str] = []  # what a reader should know of how it was run
    command: str = ""

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.name == name), None)

    @property
    def reference(self) -> str:
        """What readers see as the name of the row that JSON calls human."""
        return reference_name(self.model_written)

    def shown_name(self, row: Row) -> str:
        return self.reference if row.name == HUMAN else row.name


def reference_name(model_written: bool) -> str:
    return "corpus" if model_written else HUMAN
