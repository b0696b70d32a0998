"""Renders each kind of result as a self-contained HTML page, or as a fragment for a notebook."""

from pathlib import Path
from typing import Any

import jinja2

from tokenwheel.comparison.result import Comparison
from tokenwheel.probes.calibration import Calibration
from tokenwheel.probes.explanation import Explanation
from tokenwheel.probes.reinforcement import Reinforcement
from tokenwheel.progress import counted, without_folder
from tokenwheel.training.settings import ENOUGH_TEXT
from tokenwheel.views import explanation, findings
from tokenwheel.views.comparison import caveats, columns, examples
from tokenwheel.views.comparison import findings as comparison_findings
from tokenwheel.views.escaping import on_one_line, quoted, safe
from tokenwheel.views.html import privacy
from tokenwheel.views.html.verdict import verdict
from tokenwheel.views.terminal import percent, whole_percent

FILTERS = counted, on_one_line, percent, quoted, whole_percent, without_folder
NOTEBOOK_PROMPTS = 3
EXAMPLE_CHARACTERS = 220


def render(template: str, fragment: bool, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tokenwheel.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: safe(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in FILTERS}
    return environment.get_template(template).render(fragment=fragment, **values)


def report_of(
    result: Any, fragment: bool = False, command: str = "", quote_corpus: bool = False
) -> str:
    """Returns a result's HTML report, or with `fragment` just the part for a notebook cell.

    `command` is the command that repeats a training run; the other results store their own.
    Private held-out text is left out unless `quote_corpus` is true.
    """
    from tokenwheel.views.html import plots  # matplotlib is slow to import

    values: dict[str, Any] = {"result": result, "findings": findings}
    match result:
        case Comparison():
            return _comparison(result, fragment, quote_corpus)
        case Reinforcement():
            template = "reinforcement.html"
            values["hidden"] = result.private and not quote_corpus
            likelihood = "probability", "first_probability"
            greedy = "whole_rate", "first_favourite_rate"
            values["likelihood"] = plots.reinforcement_curves(result, likelihood, "probability")
            values["greedy"] = plots.reinforcement_curves(result, greedy, "share of the sentences")
        case Explanation():
            template = "explanation.html"
            result = privacy.without_folders(result, privacy.display_names(result.paths))
            values["result"] = result
            values["heading"] = explanation.heading(result)
            values["sections"] = explanation.sections(result)
            values["chances"] = plots.lap_chances(result.laps)
        case Calibration():
            template = "calibration.html"
            values["before"] = plots.reliability_diagram(result.bins_before)
            values["after"] = plots.reliability_diagram(result.bins_after)
        case _:  # Trained, which is not imported because that would load torch
            template = "training.html"
            values["name"] = Path(result.folder).absolute().name
            values["verdict"] = verdict(result)
            values["enough_text"] = ENOUGH_TEXT
            values["curve"] = plots.loss_curve(result.curve, result.kept_step)
            values["command"] = command
    return render(template, fragment, **values)


def _comparison(result: Comparison, fragment: bool, quote_corpus: bool) -> str:
    from tokenwheel.views.comparison import plots

    result = result.with_rewinding()
    hidden = result.private and not quote_corpus
    if hidden:
        result = privacy.without_corpus(result)
    result = privacy.without_folders(result, privacy.display_names(result.paths))
    texts = [(row, examples.texts_by_prompt(row)) for row in columns.rows_by_strategy(result)]
    numbers = {number for _, by_prompt in texts for number in by_prompt}
    stuck = {n for _, by_prompt in texts for n in by_prompt if any(t.loop for t in by_prompt[n])}
    sections = {
        "The texts that got stuck, beside those of the other rows": sorted(stuck),
        "The other texts" if stuck else "All the texts": sorted(numbers - stuck),
    }
    return render(
        "comparison.html",
        fragment,
        result=result,
        hidden=hidden,
        findings=comparison_findings,
        caveats=caveats,
        columns=columns,
        examples=examples,
        example=examples.examples_of(result),
        example_characters=EXAMPLE_CHARACTERS,
        plots=plots.plots_of(result),
        texts=texts,
        sections=sections,
        most_prompts=NOTEBOOK_PROMPTS if fragment else None,
    )
