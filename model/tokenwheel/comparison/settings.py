"""The settings of `compare`. Each field is both a flag and an argument of `tw.compare`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from tokenwheel.corpus.reading import Reading
from tokenwheel.errors import InputError, spelled
from tokenwheel.settings import (
    CHAT_FLAG,
    MAX_NEW_TOKENS,
    MAX_SAMPLES,
    MAX_SEED,
    MEMORY_GB,
    PROMPTS,
    SEED_FLAG,
    STOP_FLAG,
    SYSTEM_FLAG,
    Flag,
    Settings,
    between,
    listed,
)

MAX_PROMPTS = 100_000
MAX_CONCURRENCY = 256
Several = Annotated[tuple[Any, ...], BeforeValidator(listed)]  # also accepts a single value
# The groups of --help.
ROWS = "What to compare"
SERVED = "A model on a server"


class CompareSettings(Settings):
    also_known = tuple(Reading.marked_with(Flag))

    strategy: Annotated[
        Several,
        Flag(
            "SPEC",
            "Measure these settings instead of the usual six, such as greedy or "
            "temperature=0.8,top_k=40. Give it once for each row, or sweep with top_p=0.8:1:0.1.",
        ),
    ] = ()
    config: Annotated[Any, Flag("FILE", "Read the strategies from a TOML file.", ROWS)] = None
    recommend: Annotated[
        bool,
        Flag(None, "Search for the settings whose text is most human, or most accurate.", ROWS),
    ] = Field(default=False, description="true or false")
    cure: Annotated[
        Any, Flag("SPEC", "Find the smallest change to these settings that stops loops.", ROWS)
    ] = None
    texts: Annotated[
        Several,
        Flag("FILE...", "Measure texts that are already written. This needs no MODEL.", ROWS),
    ] = ()

    prompt: Annotated[
        str | None, Flag("TEXT", "Show the strategies side by side on this one prompt.")
    ] = Field(default=None, description="one string")
    prompts: Annotated[
        Any,
        Flag(
            "FILE",
            "Take the prompts from this file, which has one on each line or in each record. `sums` "
            "is a built-in set. Default: passages of the model's held-out text.",
            PROMPTS,
        ),
    ] = None
    max_prompts: Annotated[
        int | None,
        Flag("N", "Use at most N prompts. Default: 100 held-out ones, or all of a file.", PROMPTS),
    ] = between(None, 1, MAX_PROMPTS)
    samples: Annotated[int, Flag("N", "Write N texts for each prompt. Default: 1.", PROMPTS)] = (
        between(1, 1, MAX_SAMPLES)
    )
    max_new_tokens: Annotated[
        int | None, Flag("N", "Write at most N tokens in each text. Default: 256.", PROMPTS)
    ] = between(None, 1, MAX_NEW_TOKENS)
    match: Annotated[
        Literal["words", "exact"],
        Flag(
            "words|exact",
            "Count a text as right if it contains the prompt's answer (words, the default), or "
            "only if it is nothing but that answer (exact).",
            PROMPTS,
        ),
    ] = Field(default="words", description="words or exact")
    stop: Annotated[Several, STOP_FLAG] = ()
    chat: Annotated[bool, CHAT_FLAG] = Field(default=False, description="true or false")
    system: Annotated[str | None, SYSTEM_FLAG] = Field(default=None, description="one string")
    seed: Annotated[int | None, SEED_FLAG] = between(None, 0, MAX_SEED)
    unit: Annotated[
        Literal["word", "token"],
        Flag("word|token", "Count words (the default), or tokens for a script without spaces."),
    ] = Field(default="word", description="word or token")
    memory_gb: Annotated[
        float, Flag("GB", "Use about this much memory for a batch of texts. Default: 2.")
    ] = Field(default=MEMORY_GB, gt=0, description="a number above 0")

    endpoint: Annotated[
        str | None, Flag("URL", "Measure MODEL on this OpenAI-compatible server.", SERVED)
    ] = Field(default=None, description="a URL")
    engine: Annotated[
        str | None,
        Flag(
            "ENGINE",
            "Name the server's engine, such as llama.cpp or vllm. Default: ask the server.",
            SERVED,
        ),
    ] = Field(default=None, description="an engine's name")
    concurrency: Annotated[int, Flag("N", "Send N requests at once. Default: 4.", SERVED)] = (
        between(4, 1, MAX_CONCURRENCY)
    )
    timeout: Annotated[
        float, Flag("SECONDS", "Give up if the server is silent this long. Default: 120.", SERVED)
    ] = Field(default=120.0, gt=0, description="a number above 0")

    reading: Reading = Field(default_factory=Reading)  # how `prompts` and `texts` are read

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        """Returns checked settings for the keywords of `tw.compare`. None means the default."""
        given = {name: value for name, value in keywords.items() if value is not None}
        reading = {name: given.pop(name, None) for name in cls.also_known}
        given.setdefault("reading", Reading.from_keywords(reading))
        return cls(**given)

    def check_together(self) -> None:
        if self.cure is not None and (self.strategy or self.config or self.texts or self.recommend):
            raise InputError(
                f"{spelled('cure')} makes its own rows. Drop {spelled('strategy')}, "
                f"{spelled('config')}, {spelled('texts')} and {spelled('recommend', True)}."
            )
        if self.prompt is not None and self.prompts is not None:
            raise InputError(
                f"{spelled('prompt')} and {spelled('prompts')} both give prompts. Give only one."
            )
        if self.engine and not self.endpoint:
            raise InputError(
                f"{spelled('engine')} is for a server. Give {spelled('endpoint')} too."
            )

    @property
    def only_measures_texts(self) -> bool:
        """Whether `texts` was given, and no other setting asks a model to generate anything."""
        has_prompts = self.prompt is not None or self.prompts is not None
        writes = has_prompts or self.strategy or self.config or self.recommend or self.endpoint
        return bool(self.texts) and not writes
