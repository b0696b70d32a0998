"""Reads a comparison back from its JSON."""

from pydantic import ValidationError

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import Row, measure_row
from tokenwheel.corpus.files import Source, name_of, read_text
from tokenwheel.errors import InputError
from tokenwheel.measures.continuations import Continuation, Continuations


def read_saved(path: Source, encoding: str) -> Comparison:
    try:
        result = Comparison.model_validate_json(read_text(path, encoding))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise InputError(
            f"{name_of(path)}: not a saved comparison ({place}: {problem['msg']}). "
            "Make one with `tokenwheel compare MODEL --json > FILE`."
        ) from error
    if "private" not in result.model_fields_set:  # an earlier release saved it
        is_public = "--prompts" in result.command or result.model == "storyteller"
        result.private = bool(result.prompts) and not is_public
    for row in result.rows:
        if row.stuck is None and row.texts:
            _add_stuck(row)
    return result


def _add_stuck(row: Row) -> None:
    """Computes `stuck` and `loops` for a row that an earlier release saved without them."""
    numbers = dict(enumerate(row.prompt_numbers))
    texts = [Continuation(text, prompt=numbers.get(at, at)) for at, text in enumerate(row.texts)]
    measured = measure_row(row.name, Continuations(texts, "word", tokenized=False))
    row.stuck = measured.stuck
    if "stuck" in measured.intervals:
        row.intervals["stuck"] = measured.intervals["stuck"]
    row.loops = measured.loops
