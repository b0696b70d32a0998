"""The result of `compare`."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, computed_field

from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.display import Reported
from tokenwheel.measures.repetition import Unit
from tokenwheel.result import Result
from tokenwheel.settings import listed

Verdict = Literal[
    "cured", "harmful", "not confirmed", "hardly loops", "too few prompts", "no cure", "unfinished"
]


class Tried(Result):
    """The figures for one candidate setting that `--recommend` or `--cure` tried."""

    name: str
    rep_4: float | None = None
    perplexity: float | None = None
    accuracy: float | None = None
    stuck: float | None = None
    real_words: float | None = None
    texts: int = 0
    distance: float  # from the human row or an accuracy of 1; for a cure, the number of its step

    @classmethod
    def of(cls, row: Row, distance: float) -> Self:
        return cls.model_validate(dict(row) | {"texts": len(row.texts), "distance": distance})


class Recommendation(Result):
    """The setting that `--recommend` or `--cure` chose, by a search on half of the prompts."""

    name: str
    flags: str
    confirmed: bool
    by_accuracy: bool = False
    beaten_by: str | None = None  # a setting that did clearly better on the other half
    differs: list[str] = []  # the measures in which it is still clearly off the target
    engines: dict[str, str] = {}  # what to paste into each engine, or why that is not possible
    search_prompts: int
    tried: list[Tried]


class Harm(Result):
    """A change of settings that `--cure` rejected because it turned a correct answer wrong."""

    name: str
    prompt: str
    before: str
    after: str


class Cure(Result):
    """The record of how `--cure` searched for sampling settings that stop a model's loops.

    The settings that it found are in `Comparison.recommendation`.
    """

    present: str  # the SPEC of the setting that loops
    verdict: Verdict = "unfinished"
    most_requests: int
    requests: int = 0
    ignored: list[str] = []  # settings that the server does not apply
    search_prompts: int = 0  # prompts that looped, on which the changes were tried
    tried: list[Tried] = []
    good_answers: int | None = None  # answers that did not loop before the change
    changed_answers: int | None = None  # good answers that the change altered
    checks: int = 0  # right answers that a change had to keep right
    harmful: list[Harm] = []
    rewinding: Row | None = None  # the present setting with `rewind`, on the rows' prompts
    rewinding_is_better: bool = False
    guard_command: str | None = None


class Comparison(Reported, Result):
    """The result of `compare`: a row of measures for each strategy, and how they were made."""

    rows: list[Row]
    # Results that earlier releases saved have only `model`.
    models: Annotated[list[str], BeforeValidator(listed)] = Field(
        default=[], validation_alias=AliasChoices("models", "model")
    )
    model_written: bool = False  # the reference row is a corpus that a model wrote
    private: bool = False  # the prompts and the reference row are the user's own held-out text
    is_list: bool = False  # the model writes short items, such as names
    prompts: list[str] = []
    answers: list[list[str]] = []  # the accepted answers to each prompt
    groups: list[str | None] = []  # the group of each prompt
    samples: int = 1
    max_new_tokens: int | None = None
    seed: int | None = None
    unit: Unit = "word"
    recommendation: Recommendation | None = None
    cure: Cure | None = None
    unfinished: list[str] = []  # strategies that an interruption or a failure left out
    notices: list[str] = []  # what a reader should know of how it was run
    command: str = ""
    paths: list[str] = []  # paths in the other fields that a report must shorten

    @computed_field  # type: ignore[prop-decorator]
    @property
    def model(self) -> str | None:
        """The names of the models, joined with commas."""
        return ", ".join(self.models) or None

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.name == name), None)

    def with_rewinding(self) -> "Comparison":
        """Returns the comparison with an extra row for the `rewind` option, if `--cure` ran it."""
        if not (self.cure and self.cure.rewinding):
            return self
        return self.model_copy(update={"rows": [*self.rows, self.cure.rewinding]})

    def for_each_model(self) -> list["Comparison"]:
        """Returns a separate comparison for each model. Rows from `--texts` are in all of them."""
        parts = []
        for name in self.models:
            rows = [row for row in self.rows if row.model in (name, None)]
            parts.append(self.model_copy(update={"rows": rows, "models": [name]}))
        return parts or [self]

    @property
    def reference(self) -> str:
        """The label for the reference text that the strategies are compared with.

        It is "human", or "corpus" if a model wrote that text.
        """
        return "corpus" if self.model_written else HUMAN

    def shown_name(self, row: Row) -> str:
        return self.reference if row.name == HUMAN else row.name
