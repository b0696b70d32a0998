import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import (
    MODEL_HELP,
    Device,
    Json,
    QuoteCorpus,
    Report,
    WithoutHeads,
    command_line,
    option,
    print_json,
    typed,
)
from tokenwheel.cli.outputs import writer
from tokenwheel.cli.reading import reading_keywords
from tokenwheel.comparison.settings import CompareSettings
from tokenwheel.corpus.reading import Reading
from tokenwheel.errors import InputError, Interrupted, UnfinishedError

if TYPE_CHECKING:
    from tokenwheel.comparison.result import Comparison
    from tokenwheel.views.meter import Meter

MODELS_HELP = f"{MODEL_HELP} Name several to compare them on the same prompts."
NOT_WITH_SAVED = "strategy", "config", "prompt", "prompts", "texts", "recommend", "cure", "endpoint"


@with_flags(Reading)
@with_flags(CompareSettings)
def compare(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help=MODELS_HELP)
    ] = None,
    all_measures: Annotated[
        bool,
        option("Show every measure with its interval, in full tables.", None, "--all-measures"),
    ] = False,
    report: Report = None,
    quote_corpus: QuoteCorpus = False,
    csv: Annotated[
        Path | None, option("Write every measure as CSV, with one text of each row.", "FILE.csv")
    ] = None,
    as_json: Json = False,
    from_json: Annotated[
        str | None, option("Show a result that was saved with --json again.", "FILE")
    ] = None,
    without_heads: WithoutHeads = None,
    device: Device = None,
    **flags: Any,
) -> None:
    """Measure how much each decoding strategy loops.

    \b
    Examples:
      tokenwheel compare runs/story --report report.html
      tokenwheel compare storyteller --prompt "The cat"
      tokenwheel compare runs/story --strategy greedy --strategy top_p=0.9
      tokenwheel compare runs/small runs/large --all-measures
    """
    from tokenwheel.comparison.saved import read_saved
    from tokenwheel.comparison.strategies import sampler_files
    from tokenwheel.views.comparison.spreadsheet import comparison_csv
    from tokenwheel.views.comparison.terminal import show_comparison
    from tokenwheel.views.html.report import report_of
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.terminal import new_console

    models, settings = _parse(names or [], flags)
    if without_heads and (settings.endpoint or settings.only_measures_texts or from_json):
        raise InputError("--without-heads needs a MODEL that writes the texts on this machine.")
    code = sampler_files([*settings.strategy, settings.cure])
    inputs = settings.prompts, settings.config, from_json, *settings.texts, *code
    write_report = writer(report, csv, *inputs)
    write_csv = writer(csv, *inputs, suffixes=(".csv",))
    meter = Meter()
    stopped = None
    if from_json:
        if models or any(flags[name] for name in NOT_WITH_SAVED):
            raise InputError(
                "--from-json shows a saved result. Give only --report or --csv with it."
            )
        result = read_saved(from_json, settings.reading.encoding)
    else:
        result, stopped = _measure(models, settings, device, without_heads, meter)
        is_drawn = settings.seed is None and result.seed is not None
        drawn = ["--seed", str(result.seed)] if is_drawn else []
        # The command keeps whole paths so that it can be run again. Only a report shortens them.
        result.paths += [str(path) for path in (report, csv) if path and path.is_absolute()]
        result.command = command_line([*context.obj, *drawn], shorten=str)
    write_report(lambda: report_of(result, quote_corpus=quote_corpus))
    write_csv(lambda: "\ufeff" + comparison_csv(result))  # the BOM tells Excel that it is UTF-8
    if as_json:
        print_json(result)
    else:
        result.notices = [text for text in result.notices if text not in meter.printed_notices]
        show_comparison(new_console(), result, all_measures)
    if stopped:
        raise stopped


def _parse(names: list[str], flags: dict[str, Any]) -> tuple[list[str], CompareSettings]:
    keywords = flags | reading_keywords(flags)
    for name in ("prompt", "system"):
        keywords[name] = flags[name] and typed(flags[name])
    keywords["stop"] = [typed(text) for text in flags["stop"] or ()]
    files = []
    if flags["texts"]:
        # An option takes one value, so the second and later files arrive as arguments.
        files = [*flags["texts"], *filter(os.path.isfile, names)]
    keywords["texts"] = [file if file == "-" else Path(file) for file in files]
    return [name for name in names if name not in files], CompareSettings.from_keywords(keywords)


def _measure(
    names: list[str],
    settings: CompareSettings,
    device: str | None,
    heads: list[str] | None,
    meter: "Meter",
) -> tuple["Comparison", BaseException | None]:
    """Runs the comparison. Returns its result, and the exception that stopped it early, if any."""
    from tokenwheel.api import comparison, loading

    try:
        with meter:
            loaded = (loading.load(name, device=device, without_heads=heads) for name in names)
            models = names if settings.endpoint else list(loaded)
            return comparison.run(models, settings, meter), None
    except (KeyboardInterrupt, UnfinishedError) as error:
        if isinstance(error, Interrupted | UnfinishedError) and error.saved and error.saved.rows:
            return error.saved, error
        if isinstance(error, KeyboardInterrupt):
            meter.notice("Stopped before any row was finished.")
        raise
