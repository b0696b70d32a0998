from typing import Annotated

import typer

from tokenwheel.cli.options import (
    Greedy,
    Json,
    MinP,
    Seed,
    Temperature,
    TopK,
    TopP,
    option,
    print_json,
    sampling_from,
    typed,
)
from tokenwheel.errors import InputError

EXAMPLE = "sat=3 slept=2 flew=-1"


def wheel(
    scores: Annotated[
        list[str], typer.Argument(metavar="PIECE=SCORE...", help=f"Such as {EXAMPLE}")
    ],
    greedy: Greedy = False,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    min_p: MinP = None,
    spins: Annotated[int, option("Spin N times and count.", "N")] = 0,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Turn scores that you type into a wheel."""
    from tokenwheel.analysis.segments import MAX_SPINS, typed_wheel
    from tokenwheel.decoding.seeds import seed_or_drawn
    from tokenwheel.settings import require_whole
    from tokenwheel.views.terminal import new_console
    from tokenwheel.views.wheels import show_typed

    sampling = sampling_from(greedy, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p)
    require_whole("spins", spins, 0, MAX_SPINS)
    result = typed_wheel(
        [_scored(typed(text)) for text in scores], sampling, spins, seed_or_drawn(seed)
    )
    if as_json:
        print_json(result)
    else:
        show_typed(new_console(), result)


def _scored(text: str) -> tuple[str, float]:
    from tokenwheel.text.files import require_unicode

    piece, _, score = require_unicode(text, "A piece").rpartition("=")
    try:
        if not piece:
            raise ValueError
        return piece, float(score.replace("\N{MINUS SIGN}", "-").removesuffix(","))
    except ValueError:
        raise InputError(
            f"{text!r} is not PIECE=SCORE. Write such as {EXAMPLE} or ran=0.5."
        ) from None
