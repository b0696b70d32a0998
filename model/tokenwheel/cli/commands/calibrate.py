from typing import Annotated, Any

import typer

from tokenwheel.cli import options
from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import command_line, option, print_json
from tokenwheel.cli.outputs import writer
from tokenwheel.cli.reading import reading_keywords
from tokenwheel.corpus.reading import Reading


@with_flags(Reading)
def calibrate(
    context: typer.Context,
    model: options.ModelName,
    quiz: Annotated[
        str | None,
        option(
            "Test the model on the multiple-choice questions in this JSONL or CSV file. It needs "
            "the columns question, A, B, C, D and answer.",
            "FILE",
        ),
    ] = None,
    text: Annotated[
        str | None,
        option(
            "Test the model on the text in this file. Default: the text held out from training.",
            "FILE",
        ),
    ] = None,
    chat: Annotated[
        bool, option("Ask the quiz questions through the model's chat template.", None, "--chat")
    ] = False,
    seed: Annotated[
        int,
        option(
            "Use this seed to split the cases in half. One half is used to fit the temperature, "
            "and the other to test it. Default: 0.",
            "S",
        ),
    ] = 0,
    report: options.Report = None,
    device: options.Device = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Compare the model's confidence with how often it is right.

    The model predicts each next piece of a text, or answers a quiz. If it is well calibrated, it
    is right 70% of the times that it is 70% sure. The command also finds the temperature that
    best corrects its confidence.

    \b
    Examples:
      tokenwheel calibrate runs/story --report report.html
      tokenwheel calibrate gpt2 --quiz data/quiz.csv
    """
    from tokenwheel.api import instruments, loading
    from tokenwheel.views.html.report import report_of
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.tables import show_calibration
    from tokenwheel.views.terminal import new_console

    write_report = writer(report, quiz, text)
    reading = reading_keywords(flags)
    loaded = loading.load(model, device=device)
    with Meter() as meter:
        result = instruments.calibrate(
            loaded, quiz=quiz, text=text, chat=chat, seed=seed, progress=meter, **reading
        )
    result.command = command_line(context.obj)
    write_report(lambda: report_of(result))
    if as_json:
        print_json(result)
    else:
        show_calibration(new_console(), result)
