from typing import Annotated

import typer

from tokenwheel.cli import options
from tokenwheel.cli.options import command_line, option, print_json, typed
from tokenwheel.cli.outputs import writer


def reinforce(
    context: typer.Context,
    model: options.ModelName,
    sentence: Annotated[
        list[str] | None,
        option(
            "Test this sentence. You can give it more than once. Default: 40 sentences that were "
            "held out from training.",
            "TEXT",
        ),
    ] = None,
    copies: Annotated[int, option("Write each sentence N times in a row. Default: 8.", "N")] = 8,
    without_heads: options.WithoutHeads = None,
    report: options.Report = None,
    quote_corpus: options.QuoteCorpus = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Test whether repeating a sentence makes it likelier.

    Each sentence is written several times in a row, and the command measures how likely the model
    finds each copy. For comparison, it also measures a new sentence in the same place.

    \b
    Examples:
      tokenwheel reinforce storyteller --report report.html
      tokenwheel reinforce storyteller --sentence "The cat sat down."
    """
    from tokenwheel.api import instruments, loading
    from tokenwheel.views.html.report import report_of
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.tables import show_reinforcement
    from tokenwheel.views.terminal import new_console

    write_report = writer(report)
    sentences = [typed(text) for text in sentence or ()]
    with Meter() as meter:
        loaded = loading.load(model, device=device, without_heads=without_heads)
        result = instruments.reinforce(loaded, sentence=sentences, copies=copies, progress=meter)
    result.command = command_line(context.obj)
    write_report(lambda: report_of(result, quote_corpus=quote_corpus))
    if as_json:
        print_json(result)
    else:
        show_reinforcement(new_console(), result)
