"""One self-contained HTML file for each kind of result."""

from typing import Any

import jinja2

from tokenwheel.analysis.calibration import Calibration
from tokenwheel.analysis.comparison import Comparison
from tokenwheel.analysis.reinforcement import Reinforcement
from tokenwheel.views import findings, measures, plots
from tokenwheel.views.terminal import safe, split_marked

SHOWN_PROMPTS = 2


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tokenwheel.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: safe(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(findings=findings, **values)


def comparison_report(result: Comparison) -> str:
    return _render(
        "comparison.html",
        result=result,
        columns=measures.columns_of(result),
        measures=measures,
        split_marked=split_marked,
        shown_prompts=min(SHOWN_PROMPTS, len(result.prompts) or 1),
        against_perplexity=plots.repetition_against_perplexity(result),
        against_position=plots.repetition_against_position(result),
    )


def reinforcement_report(result: Reinforcement) -> str:
    odds = {"probability": "all pieces", "first_probability": "first piece"}
    traps = {"whole_rate": "whole sentence", "first_favourite_rate": "first piece"}
    return _render(
        "reinforcement.html",
        result=result,
        odds=plots.reinforcement_curves(result, odds, "mean probability"),
        traps=plots.reinforcement_curves(result, traps, "is the favourite"),
    )


def calibration_report(result: Calibration) -> str:
    before, after = map(plots.reliability_diagram, (result.bins_before, result.bins_after))
    return _render("calibration.html", result=result, before=before, after=after)
