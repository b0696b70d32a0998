"""Each kind of result as HTML: a self-contained page, or a fragment of one for a notebook."""

from pathlib import Path
from typing import Any

import jinja2

from tokenwheel.comparison.result import Comparison
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.probes.calibration import Calibration
from tokenwheel.probes.reinforcement import Reinforcement
from tokenwheel.progress import without_folder
from tokenwheel.result import Result
from tokenwheel.views import findings
from tokenwheel.views.comparison import columns, cure
from tokenwheel.views.comparison import findings as comparison_findings
from tokenwheel.views.escaping import on_one_line, quoted, safe
from tokenwheel.views.html.verdict import verdict
from tokenwheel.views.terminal import percent

OPEN_PROMPTS = 1  # the others are folded, which a browser lays out only when they are opened
FOLD = 50  # prompts under one heading
NOTEBOOK_PROMPTS = 3
AS_WRITTEN = "prompts", "answers", "texts", "thinking", "loops"  # the fields that name no file


def render(template: str, fragment: bool, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tokenwheel.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: safe(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in (on_one_line, percent, quoted, without_folder)}
    return environment.get_template(template).render(fragment=fragment, **values)


def report_of(result: Any, fragment: bool = False, command: str = "") -> str:
    """`command` is for a training run. The other results hold their own."""
    from tokenwheel.views.html import plots  # matplotlib is slow to import

    values: dict[str, Any] = {"result": result, "findings": findings}
    match result:
        case Comparison():
            return _comparison(result, fragment)
        case Reinforcement():
            template = "reinforcement.html"
            odds = {"probability": "all pieces", "first_probability": "first piece"}
            traps = {"whole_rate": "whole sentence", "first_favourite_rate": "first piece"}
            values["odds"] = plots.reinforcement_curves(result, odds, "mean probability")
            values["traps"] = plots.reinforcement_curves(result, traps, "is the favourite")
        case Calibration():
            template = "calibration.html"
            values["before"] = plots.reliability_diagram(result.bins_before)
            values["after"] = plots.reliability_diagram(result.bins_after)
        case _:  # Trained, whose module imports torch
            template = "training.html"
            values["name"] = Path(result.folder).absolute().name
            values["verdict"] = verdict(result)
            values["curve"] = plots.loss_curve(result.curve, result.kept_step)
            values["command"] = command
    return render(template, fragment, **values)


def _comparison(result: Comparison, fragment: bool) -> str:
    from tokenwheel.views.comparison import plots

    result = _without_folders(result, sorted(result.paths, key=len, reverse=True))
    texts = [(row, columns.texts_by_prompt(row)) for row in result.rows]
    numbers = sorted({number for _, by_prompt in texts for number in by_prompt})
    return render(
        "comparison.html",
        fragment,
        result=result,
        findings=comparison_findings,
        columns=columns,
        example=result.cure and cure.example(result),
        texts=texts,
        numbers=numbers[:NOTEBOOK_PROMPTS] if fragment else numbers,
        left_out=len(numbers) - NOTEBOOK_PROMPTS if fragment else 0,
        fold=FOLD,
        open_prompts=0 if fragment else OPEN_PROMPTS,
        against_perplexity=plots.repetition_against_perplexity(result),
        against_position=plots.repetition_against_position(result),
        against_variety=plots.quality_against_variety(result),
    )


def _without_folders(value: Any, paths: list[str]) -> Any:
    """A copy of a result, or of a part of one, with these paths shortened wherever they stand."""
    match value:
        case str():
            for path in paths:
                short = without_folder(path, paths)
                value = value.replace(shell_line([path]), shell_line([short])).replace(path, short)
        case list():
            return [_without_folders(each, paths) for each in value]
        case dict():
            return {key: _without_folders(value[key], paths) for key in value}
        case Result():
            fields = {name: each for name, each in value if name not in AS_WRITTEN}
            return value.model_copy(update=_without_folders(fields, paths))
    return value
