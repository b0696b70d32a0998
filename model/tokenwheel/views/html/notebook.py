"""Implements `repr`, `_repr_html_`, `write_report` and `records` for the public result types."""

from pathlib import Path
from typing import Any

from tokenwheel.atomic import write_whole
from tokenwheel.comparison.result import Comparison
from tokenwheel.decoding.samples import Sample, Samples
from tokenwheel.decoding.step import Step
from tokenwheel.measures.repetition import repeated_words
from tokenwheel.probes.calibration import Calibration
from tokenwheel.probes.explanation import Explanation
from tokenwheel.probes.reinforcement import Reinforcement
from tokenwheel.probes.segments import describe_step
from tokenwheel.probes.shares import piece_texts, token_probabilities
from tokenwheel.progress import counted
from tokenwheel.store.outputs import check_output
from tokenwheel.views import findings
from tokenwheel.views.comparison import spreadsheet
from tokenwheel.views.escaping import shortened
from tokenwheel.views.html.report import render, report_of
from tokenwheel.views.terminal import percent

SUMMARY_ITEMS = 5
SHOWN_SAMPLES = 20
SHADED_TOKENS = 2_000  # of one sample; the rest is shown plain
PROMPT_TOKENS = 200


def summary(result: Any) -> str:
    """Returns the one-line `repr` of a result."""
    match result:
        case Samples():
            return _brief_list([summary(sample) for sample in result[:SUMMARY_ITEMS]], len(result))
        case Sample():
            tokens = counted(len(result.token_ids), "token")
            facts = f"{shortened(result.text)!r}, seed={result.seed}, {tokens}"
        case Step():
            probability = percent(result.shares[result.token_id])
            facts = f"{result.text!r}, token_id={result.token_id}, share={probability}"
        case Comparison():
            names = [repr(shortened(row.name)) for row in result.rows[:SUMMARY_ITEMS]]
            facts = f"rows={_brief_list(names, len(result.rows))}"
            if len(result.models) > 1:
                facts = f"models={result.models!r}, {facts}"
        case Reinforcement():
            values = [f"{copy.probability:.2f}" for copy in result.copies[:SUMMARY_ITEMS]]
            facts = f"{result.model!r}, probability={_brief_list(values, len(result.copies))}"
        case Explanation():
            phrase = result.loop and shortened(result.loop.phrase)
            facts = f"{result.model!r}, phrase={phrase!r}, cause={result.cause!r}"
        case Calibration():
            facts = repr(findings.calibration_finding(result))
        case _:  # Trained, which is not imported because that would load torch
            facts = f"{result.folder!r}, steps={result.steps}"
            facts += f", bits_per_byte={result.bits_per_byte:.3f}"
    return f"{type(result).__name__}({facts})"


def _brief_list(first: list[str], count: int) -> str:
    more = [f"… {count - len(first):,} more"] if count > len(first) else []
    return f"[{', '.join(first + more)}]"


def html(result: Any) -> str | None:
    """Returns the HTML that a notebook shows for a result, or None if it should show the `repr`."""
    match result:
        case Samples() | Sample():
            samples = result if isinstance(result, Samples) else [result]
            shown = [(sample, *_shaded(sample)) for sample in samples[:SHOWN_SAMPLES]]
            left_out = len(samples) - len(shown)
            return render("samples.html", fragment=True, samples=shown, left_out=left_out)
        case Step():
            from tokenwheel.views.html import plots  # matplotlib is slow to import

            if not hasattr(result, "_origin"):
                return None
            view = describe_step(result._origin[0], result)
            wheel = plots.wheel(view, result.token_id)
            return render("step.html", fragment=True, view=view, step=result, wheel=wheel)
    # A cell is for the user's own eyes, so it may quote the held-out text.
    return report_of(result, fragment=True, quote_corpus=True)


def _shaded(sample: Sample) -> tuple[str, list[tuple[str, float | None, bool]]]:
    """Returns the data that a notebook needs to shade a sample's tokens by their probability.

    The result is the end of the prompt, and a (text, probability, is a repeat) tuple for each
    token. Probabilities are taken before any sampling settings apply. A last tuple, whose
    probability is None, holds any remaining text.
    """
    if not hasattr(sample, "_origin"):
        return "", [(sample.text, None, False)]
    model, prompt = sample._origin
    ids = sample.token_ids[:SHADED_TOKENS]
    repeats = repeated_words(sample.text)
    tokens: list[tuple[str, float | None, bool]] = []
    at = 0
    probabilities = token_probabilities(model, prompt, ids)
    for text, probability in zip(piece_texts(model, ids), probabilities, strict=True):
        if not sample.text.startswith(text, at):  # a stop string cut it, or token healing did
            break
        repeated = any(start < at + len(text) <= end for start, end in repeats)
        tokens.append((text, probability, repeated))
        at += len(text)
    return model.decode(prompt[-PROMPT_TOKENS:]), [*tokens, (sample.text[at:], None, False)]


def write_report(result: Any, path: Path, quote_corpus: bool) -> None:
    check_output(path)
    write_whole(path, report_of(result, quote_corpus=quote_corpus))


def records(result: Any) -> list[dict[str, Any]]:
    match result:
        case Comparison():
            return spreadsheet.comparison_records(result)
        case Reinforcement():
            pairs = zip(result.copies, result.control, strict=True)
            return [
                copy.model_dump() | {"control_probability": control.probability}
                for copy, control in pairs
            ]
        case Explanation():
            return [lap.model_dump() for lap in result.laps]
        case Calibration():
            return [each.model_dump() for each in result.bins_before]
        case _:
            return [dict(point) for point in result.curve]
