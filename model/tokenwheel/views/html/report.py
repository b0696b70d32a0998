"""Each kind of result as HTML: a self-contained page, or a fragment of one for a notebook."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from tokenwheel.views.comparison import plots as comparison_plots
from tokenwheel.views.html import plots
from tokenwheel.views.html.verdict import verdict
from tokenwheel.views.terminal import on_one_line, percent, quoted, safe

if TYPE_CHECKING:
    from tokenwheel.training.report import Trained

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


def comparison_report(result: Comparison, fragment: bool = False) -> str:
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
        against_perplexity=comparison_plots.repetition_against_perplexity(result),
        against_position=comparison_plots.repetition_against_position(result),
        against_variety=comparison_plots.quality_against_variety(result),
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


def reinforcement_report(result: Reinforcement, fragment: bool = False) -> str:
    odds = {"probability": "all pieces", "first_probability": "first piece"}
    traps = {"whole_rate": "whole sentence", "first_favourite_rate": "first piece"}
    return render(
        "reinforcement.html",
        fragment,
        result=result,
        findings=findings,
        odds=plots.reinforcement_curves(result, odds, "mean probability"),
        traps=plots.reinforcement_curves(result, traps, "is the favourite"),
    )


def calibration_report(result: Calibration, fragment: bool = False) -> str:
    before, after = map(plots.reliability_diagram, (result.bins_before, result.bins_after))
    return render(
        "calibration.html", fragment, result=result, findings=findings, before=before, after=after
    )


def training_report(result: "Trained", fragment: bool = False, command: str = "") -> str:
    return render(
        "training.html",
        fragment,
        result=result,
        name=Path(result.folder).absolute().name,
        verdict=verdict(result),
        curve=plots.loss_curve(result.curve, result.kept_step),
        command=command,
    )
