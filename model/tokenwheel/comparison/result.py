"""The result of `compare`."""

from typing import Literal, Self

from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.display import Reported
from tokenwheel.measures.repetition import Unit
from tokenwheel.result import Result

Verdict = Literal[
    "cured", "harmful", "not confirmed", "hardly loops", "too few prompts", "no cure", "unfinished"
]


class Tried(Result):
    """A setting that a search measured."""

    name: str
    rep_4: float | None = None
    perplexity: float | None = None
    accuracy: float | None = None
    stuck: float | None = None
    real_words: float | None = None
    texts: int = 0
    distance: float  # from the human row or an accuracy of 1; for a cure, the size of its step

    @classmethod
    def of(cls, row: Row, distance: float) -> Self:
        return cls.model_validate(dict(row) | {"texts": len(row.texts), "distance": distance})


class Recommendation(Result):
    """Found on half of the prompts. The comparison's rows are from the other half."""

    name: str
    flags: str
    confirmed: bool
    by_accuracy: bool = False
    beaten_by: str | None = None  # a setting that did clearly better on the other half
    differs: list[str] = []  # the measures in which it is still clearly off the target
    engines: dict[str, str] = {}  # what to paste, or why nothing gives this wheel
    search_prompts: int
    tried: list[Tried]


class Harm(Result):
    """A change that the search dropped, because it made a right answer wrong."""

    name: str
    prompt: str
    before: str
    after: str


class Cure(Result):
    """How a search for a cure went. What it found is the comparison's recommendation."""

    present: str
    verdict: Verdict = "unfinished"
    most_requests: int
    requests: int = 0
    ignored: list[str] = []  # settings that the server does not apply
    search_prompts: int = 0  # those that looped, and on which changes were tried
    tried: list[Tried] = []
    good_answers: int | None = None  # those that did not loop before the change
    changed_answers: int | None = None  # of them
    checks: int = 0  # right answers that a change had to keep right
    harmful: list[Harm] = []
    rewinding: Row | None = None  # the present setting with `rewind`, on the rows' prompts
    rewinding_is_better: bool = False
    guard_command: str | None = None


class Comparison(Reported, Result):
    rows: list[Row]
    model: str | None = None  # the names of all of them, if there are several
    models: list[str] = []
    model_written: bool = False  # the reference row is a corpus that a model wrote
    private: bool = False  # the prompts and the reference row are the user's own held-out text
    is_list: bool = False  # the model writes short items, such as names
    prompts: list[str] = []
    answers: list[list[str]] = []  # of each prompt
    groups: list[str | None] = []  # likewise
    samples: int = 1
    max_new_tokens: int | None = None
    seed: int | None = None
    unit: Unit = "word"
    recommendation: Recommendation | None = None
    cure: Cure | None = None
    unfinished: list[str] = []  # strategies that an interruption or a failure left out
    notices: list[str] = []  # what a reader should know of how it was run
    command: str = ""
    paths: list[str] = []  # as they were typed; a report shows only their names

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.name == name), None)

    def with_rewinding(self) -> "Comparison":
        """Returns a copy to show, in which a cure's row for rewinding stands with the others."""
        if not (self.cure and self.cure.rewinding):
            return self
        return self.model_copy(update={"rows": [*self.rows, self.cure.rewinding]})

    def for_each_model(self) -> list["Comparison"]:
        """Splits a comparison of several models. Texts that none of them wrote are in each part."""
        parts = []
        for name in self.models:
            rows = [row for row in self.rows if row.model in (name, None)]
            parts.append(self.model_copy(update={"rows": rows, "model": name, "models": [name]}))
        return parts or [self]

    @property
    def reference(self) -> str:
        """What readers see as the name of the row that JSON calls human."""
        return "corpus" if self.model_written else HUMAN

    def shown_name(self, row: Row) -> str:
        return self.reference if row.name == HUMAN else row.name
