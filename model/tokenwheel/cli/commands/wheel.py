from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import Greedy, Json, Seed, option, print_json, sampling_from, typed
from tokenwheel.decoding.rules.sampling import CUTTING, Sampling
from tokenwheel.errors import InputError, require_unicode
from tokenwheel.settings import require_whole

if TYPE_CHECKING:
    from tokenwheel.probes.typed_wheel import Tail

EXAMPLE = "sat=3 slept=2 flew=-1"
FLAGS = *CUTTING, "xtc_threshold", "order", "custom"  # The other flags need a text to act on.


@with_flags(Sampling, only=FLAGS)
def wheel(
    scores: Annotated[
        list[str],
        typer.Argument(
            metavar="PIECE=SCORE...", help=f"The pieces, each with its score, such as {EXAMPLE}."
        ),
    ],
    tail: Annotated[
        str | None,
        option("Add N more pieces that all have this score, as in 50000=-10.", "N=SCORE"),
    ] = None,
    greedy: Greedy = False,
    spins: Annotated[int, option("Spin the wheel N times, and count the results.", "N")] = 0,
    seed: Seed = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Turn scores that you type into probabilities.

    Type a few pieces, each with a score. The command works out each piece's share of the wheel,
    which is its probability of being chosen, and shows how the decoding flags change it.

    \b
    Examples:
      tokenwheel wheel sat=3 slept=2 flew=-1 --temperature 0.5
      tokenwheel wheel sat=3 slept=2 flew=-1 --top-p 0.9 --spins 100
    """
    from tokenwheel.decoding.draw import MAX_SPINS
    from tokenwheel.decoding.seeds import seed_or_drawn
    from tokenwheel.probes.typed_wheel import typed_wheel
    from tokenwheel.views.terminal import new_console
    from tokenwheel.views.wheels import show_typed

    sampling = sampling_from(greedy, settings)
    require_whole("spins", spins, 0, MAX_SPINS)
    named = [_parse_score(typed(text)) for text in scores]
    others = None if tail is None else _parse_tail(typed(tail))
    result = typed_wheel(named, sampling, spins, seed_or_drawn(seed), others)
    if as_json:
        print_json(result)
    else:
        show_typed(new_console(), result)


def _parse_score(text: str) -> tuple[str, float]:
    piece, _, score = require_unicode(text, "A piece").rpartition("=")
    try:
        if not piece:
            raise ValueError
        return piece, _parse_number(score)
    except ValueError:
        raise InputError(
            f"{text!r} is not PIECE=SCORE. Give each score a name, as in: {EXAMPLE}"
        ) from None


def _parse_tail(text: str) -> "Tail":
    from tokenwheel.probes.typed_wheel import Tail

    pieces, _, score = text.partition("=")
    try:
        return Tail(int(pieces.replace(",", "")), _parse_number(score))
    except ValueError:
        raise InputError(f"--tail cannot be {text!r}. Give N=SCORE, as in: 50000=-10") from None


def _parse_number(text: str) -> float:
    """Parses a number that may have been pasted with a Unicode minus sign or a comma after it."""
    return float(text.replace("\N{MINUS SIGN}", "-").removesuffix(","))
