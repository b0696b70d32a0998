"""Each kind of result as HTML: a self-contained page, or a fragment of one for a notebook."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from tokenwheel.comparison.result import Comparison
from tokenwheel.probes.calibration import Calibration
from tokenwheel.probes.reinforcement import Reinforcement
from tokenwheel.progress import without_folder
from tokenwheel.views import findings
from tokenwheel.views.comparison import columns
from tokenwheel.views.comparison import findings as comparison_findings
from tokenwheel.views.comparison import plots as comparison_plots
from tokenwheel.views.html import plots
from tokenwheel.views.html.verdict import verdict
from tokenwheel.views.terminal import safe, split_marked

if TYPE_CHECKING:
    from tokenwheel.training.report import Trained

OPEN_PROMPTS = 1  # the others are folded, which a browser lays out only when they are opened
FOLD = 50  # prompts under one heading
NOTEBOOK_PROMPTS = 3


def render(template: str, fragment: bool, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tokenwheel.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: safe(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["without_folder"] = without_folder
    return environment.get_template(template).render(fragment=fragment, **values)


def comparison_report(result: Comparison, fragment: bool = False) -> str:
    result = columns.without_folders(result)
    texts = [(row, columns.texts_by_prompt(row)) for row in result.rows]
    numbers = sorted({number for _, by_prompt in texts for number in by_prompt})
    return render(
        "comparison.html",
        fragment,
        result=result,
        findings=comparison_findings,
        measures=columns,
        split_marked=split_marked,
        texts=texts,
        numbers=numbers[:NOTEBOOK_PROMPTS] if fragment else numbers,
        left_out=len(numbers) - NOTEBOOK_PROMPTS if fragment else 0,
        fold=FOLD,
        open_prompts=0 if fragment else OPEN_PROMPTS,
        against_perplexity=comparison_plots.repetition_against_perplexity(result),
        against_position=comparison_plots.repetition_against_position(result),
        against_variety=comparison_plots.quality_against_variety(result),
    )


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
