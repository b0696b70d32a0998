"""Every decoding setting, declared once as a field of the class Sampling.

A field's `Rule` names the function that applies the setting. The setting's command-line flag, its
key in `--strategy`, its HTTP field and its slider on the web page are all derived from the field.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, field_serializer, field_validator

from tokenwheel.decoding import samplers
from tokenwheel.decoding.rules import constraints, cuts, penalties
from tokenwheel.decoding.rules.custom import Sampler, name_of
from tokenwheel.errors import SettingError
from tokenwheel.protocol import Floats, Model
from tokenwheel.settings import MAX_NEW_TOKENS, Flag, Settings, between

MAX_BEAMS = 64
MAX_BIASES, MAX_BIAS = 1_000, 1e9
Stage = Literal["bias", "penalty", "cut"]
Order = Literal["transformers", "llama.cpp", "vllm"]
# The bias acts first, then the penalties, then these cuts, then any others in the fields' order.
ORDERS: dict[Order, str] = {
    "transformers": "top_n_sigma temperature top_k top_p min_p",
    "llama.cpp": "top_n_sigma top_k typical_p top_p min_p xtc_probability temperature",
    "vllm": "top_n_sigma temperature min_p top_k top_p",
}
# The groups of --help.
LESSON = "The wheel"
CUTS = "More ways to cut the wheel"
LOOPS = "Against repetition"
STEERING = "Steering"
SEARCH = "Beam search, instead of spinning"


@dataclass(frozen=True)
class Rule:
    """An annotation for a field of Sampling, which names the function that applies the setting.

    Unless the field has its default value, each step calls `function(logits, value, *options)`.
    """

    function: Callable[..., Floats]
    stage: Stage = "cut"
    options: tuple[str, ...] = ()  # the names of other fields whose values the function takes
    reads_text: bool = False  # If so, each row gets a call `function(row, text, value, *options)`.
    prepare: Callable[[Any, Model | None], Any] | None = None  # converts the value beforehand


@dataclass(frozen=True)
class Slider:
    """An annotation that gives a setting a slider on the web page."""

    low: float
    high: float
    step: float


def _penalty(function: Callable[..., Floats], *options: str) -> Rule:
    return Rule(function, "penalty", options, reads_text=True)


class Sampling(Settings):
    """The decoding settings. Each is off unless you give it, and `temperature=0` is greedy."""

    also_known = ("greedy",)

    temperature: Annotated[
        float,
        Rule(samplers.temperature),
        Flag("T", "Divide the scores by T. Below 1 the text is safer, and above 1 wilder.", LESSON),
        Slider(0, 3, 0.05),
    ] = Field(default=1.0, ge=0, description="a finite number, 0 (greedy) or more")
    top_k: Annotated[
        int,
        Rule(samplers.top_k),
        Flag("K", "Keep only the K likeliest pieces.", LESSON),
        Slider(0, 100, 1),
    ] = Field(default=0, ge=0, description="a whole number, 0 (off) or more")
    top_p: Annotated[
        float,
        Rule(samplers.top_p),
        Flag("P", "Keep only the likeliest pieces, until their shares add up to P.", LESSON),
        Slider(0, 1, 0.01),
    ] = between(1.0, 0.0, 1, " (1 is off)")
    min_p: Annotated[
        float,
        Rule(samplers.min_p),
        Flag("P", "Cut pieces whose share is less than P times the largest share.", LESSON),
        Slider(0, 1, 0.01),
    ] = between(0.0, 0.0, 1, " (0 is off)")

    rewind: Annotated[
        bool,
        Flag(
            None,
            "If the text starts to loop, go back to where the loop began and continue with a"
            " penalty. A text that repeats with good reason, as a song does, may be cut too.",
            LOOPS,
        ),
    ] = Field(default=False, description="true or false")
    repetition_penalty: Annotated[
        float,
        _penalty(penalties.repetition_penalty),
        Flag(
            "X",
            "Lower the score of each piece that is already in the text by a factor of X. Try 1.1.",
            LOOPS,
        ),
        Slider(1, 2, 0.01),
    ] = between(1.0, 0.01, 100, " (1 is off)")
    no_repeat_ngram_size: Annotated[
        int,
        _penalty(penalties.no_repeat_ngram),
        Flag("N", "Never write the same sequence of N tokens twice.", LOOPS),
        Slider(0, 10, 1),
    ] = between(0, 0, 100, " (0 is off)")
    presence_penalty: Annotated[
        float,
        _penalty(penalties.presence_penalty),
        Flag("X", "Subtract X from the score of each piece that was already written.", LOOPS),
        Slider(0, 2, 0.05),
    ] = between(0.0, -2.0, 2, " (0 is off)")
    frequency_penalty: Annotated[
        float,
        _penalty(penalties.frequency_penalty),
        Flag("X", "Subtract X from a piece's score for each time that it was written.", LOOPS),
        Slider(0, 2, 0.05),
    ] = between(0.0, -2.0, 2, " (0 is off)")
    dry_multiplier: Annotated[
        float,
        _penalty(penalties.dry, "dry_base", "dry_allowed_length"),
        Flag(
            "X",
            "Use the DRY penalty: subtract X or more from the score of a piece that would "
            "continue a repeated phrase.",
            LOOPS,
        ),
        Slider(0, 3, 0.05),
    ] = between(0.0, 0.0, 100, " (0 is off)")
    dry_base: Annotated[
        float,
        Flag(
            "B",
            "Multiply the DRY penalty by B for each further token that repeats. Default: 1.75.",
            LOOPS,
        ),
    ] = between(1.75, 1.0, 10)
    dry_allowed_length: Annotated[
        int,
        Flag("N", "Let repeats of up to N tokens pass without the DRY penalty. Default: 2.", LOOPS),
    ] = between(2, 1, 100)

    typical_p: Annotated[
        float,
        Rule(cuts.typical_p),
        Flag(
            "P",
            "Keep the pieces whose surprise is nearest to the average, until their shares add "
            "up to P.",
            CUTS,
        ),
        Slider(0, 1, 0.01),
    ] = between(1.0, 0.0, 1, " (1 is off)")
    epsilon_cutoff: Annotated[
        float,
        Rule(cuts.epsilon_cutoff),
        Flag("E", "Cut pieces whose share is less than E.", CUTS),
        Slider(0, 0.05, 0.0005),
    ] = between(0.0, 0.0, 1, " (0 is off)")
    eta_cutoff: Annotated[
        float,
        Rule(cuts.eta_cutoff),
        Flag(
            "E",
            "Cut pieces whose share is less than E, but cut fewer when the model is unsure.",
            CUTS,
        ),
        Slider(0, 0.05, 0.0005),
    ] = between(0.0, 0.0, 1, " (0 is off)")
    top_n_sigma: Annotated[
        float,
        Rule(cuts.top_n_sigma),
        Flag(
            "N", "Keep only the scores that are within N standard deviations of the highest.", CUTS
        ),
        Slider(0, 4, 0.05),
    ] = between(0.0, 0.0, 1_000, " (0 is off)")
    xtc_probability: Annotated[
        float,
        Rule(cuts.xtc, options=("xtc_threshold",), reads_text=True),
        Flag(
            "P",
            "Use XTC: at each step, with probability P, cut all the likely pieces except the least "
            "likely of them.",
            CUTS,
        ),
        Slider(0, 1, 0.05),
    ] = between(0.0, 0.0, 1, " (0 is off)")
    xtc_threshold: Annotated[
        float,
        Flag("P", "XTC counts a piece as likely if its share is at least P. Default: 0.1.", CUTS),
    ] = between(0.1, 0.0, 1)
    mirostat_tau: Annotated[
        float,
        Rule(cuts.mirostat, options=("mirostat_eta",), reads_text=True),
        Flag(
            "BITS",
            "Use Mirostat: adjust the cut at each step to keep the average surprise near BITS.",
            CUTS,
        ),
        Slider(0, 10, 0.25),
    ] = between(0.0, 0.0, 100, " (0 is off)")
    mirostat_eta: Annotated[
        float,
        Flag("X", "Set how quickly Mirostat adjusts its cut. Default: 0.1.", CUTS),
    ] = between(0.1, 0.0, 10)
    order: Annotated[
        Order,
        Flag(
            "ENGINE",
            "Apply the cuts in the order of transformers (the default), llama.cpp or vllm.",
            CUTS,
        ),
    ] = Field(default="transformers", description="transformers, llama.cpp or vllm")

    logit_bias: Annotated[
        dict[int | str, float],
        Rule(constraints.logit_bias, "bias", reads_text=True, prepare=constraints.encode_biases),
        Flag(
            "TEXT=X",
            "Add X to a piece's score, as in ' the=-5', or ban it with ' the=ban'. You can give"
            " it more than once.",
            STEERING,
        ),
    ] = Field(
        default={},
        max_length=MAX_BIASES,
        description=f"up to {MAX_BIASES:,} ids or texts, each with a number (-100 bans)",
    )
    min_new_tokens: Annotated[
        int,
        _penalty(constraints.min_new_tokens),
        Flag("N", "Do not let the model end its text before it has written N tokens.", STEERING),
    ] = between(0, 0, MAX_NEW_TOKENS, " (0 is off)")
    token_healing: Annotated[
        bool,
        _penalty(constraints.token_healing),
        Flag(None, "Let the model finish the prompt's last word.", STEERING),
    ] = Field(default=False, description="true or false")
    custom: Annotated[
        Sampler | None,
        Flag(
            "FILE.py:NAME",
            "Change the scores with your own Python function, (scores, ids) -> scores.",
            STEERING,
        ),
    ] = Field(default=None, description="a function (scores, ids) -> scores")

    num_beams: Annotated[
        int,
        Flag("N", "Search for a likely text, keeping the N best candidates at each step.", SEARCH),
    ] = between(1, 1, MAX_BEAMS, " (1 is off)")
    length_penalty: Annotated[
        float,
        Flag("X", "Raise X to make the search prefer longer texts. Default: 1.", SEARCH),
    ] = between(1.0, -10.0, 10)

    @field_validator("logit_bias", mode="before")
    @classmethod
    def _bans_are_finite(cls, biases: object) -> object:
        """Validates the biases, and stores every ban as -100, because JSON has no -inf."""
        if not isinstance(biases, Mapping):
            return {} if biases is None else biases
        try:
            finite = {
                key: constraints.BAN if bias == "ban" else max(float(bias), constraints.BAN)
                for key, bias in biases.items()
            }
        except (TypeError, OverflowError) as error:
            raise ValueError("a bias is not a number") from error
        if "" in finite or any(bias > MAX_BIAS for bias in finite.values()):
            raise ValueError("a text is empty, or a bias too large")
        return finite

    @field_serializer("custom")
    def _custom_by_name(self, custom: Sampler | None) -> str | None:
        return None if custom is None else name_of(custom)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return list(self.specified().items())

    def __hash__(self) -> int:
        return hash(tuple(value for value in vars(self).values() if isinstance(value, int | float)))

    def check_together(self) -> None:
        named = self.specified()
        for name, options in OPTIONS.items():
            if name not in self.model_fields_set and (unused := named.keys() & options):
                option = min(unused)
                raise SettingError(option, f"{option} does nothing without {name}. Give that too.")
        if self.num_beams > 1:
            if self.rewind:
                raise SettingError("rewind", "A beam search cannot rewind. Drop one of the two.")
            for name in named.keys() & CUTTING:
                if named[name] != 0:
                    raise SettingError(
                        name,
                        f"num_beams searches and never spins the wheel, so {name} cannot be "
                        "combined with it. Drop one of the two.",
                    )

    @property
    def greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    @property
    def deterministic(self) -> bool:
        """Whether every seed gives the same text."""
        decided = self.greedy or self.num_beams > 1
        return decided and not self.xtc_probability and self.custom is None

    @classmethod
    def of(cls, greedy: bool, values: dict[str, Any]) -> "Sampling":
        """Builds the settings from flags or a `--strategy`, where `greedy` means temperature 0."""
        if not greedy:
            return cls(**values)
        if clashing := [name for name in values if name in CUTTING]:
            raise SettingError(
                clashing[0],
                f"greedy always takes the favourite, so {clashing[0]} would do nothing. "
                "Drop one of the two.",
            )
        return cls(**values, temperature=0)


RULES = Sampling.marked_with(Rule)
CUTTING = [name for name, rule in RULES.items() if rule.stage == "cut"]
OPTIONS = {name: rule.options for name, rule in RULES.items()} | {"num_beams": ("length_penalty",)}
