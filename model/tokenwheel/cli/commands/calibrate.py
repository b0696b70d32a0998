from typing import Annotated

import typer

from tokenwheel.cli.options import (
    Device,
    Encoding,
    Json,
    ModelName,
    Report,
    command_line,
    option,
    print_json,
)
from tokenwheel.cli.outputs import writer


def calibrate(
    context: typer.Context,
    model: ModelName,
    quiz: Annotated[
        str | None,
        option(
            "Ask the questions in this JSONL or CSV file, which has the columns question, A to "
            "D, and answer.",
            "FILE",
        ),
    ] = None,
    text: Annotated[
        str | None, option("Predict this text. Default: the model's held-out text.", "FILE")
    ] = None,
    chat: Annotated[
        bool, option("Ask the quiz through the chat template.", None, "--chat")
    ] = False,
    seed: Annotated[
        int,
        option("This seed picks the half of the cases that fit the temperature. Default: 0.", "S"),
    ] = 0,
    report: Report = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Compare the model's confidence with how often it is right.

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
    loaded = loading.load(model, device=device)
    with Meter() as meter:
        result = instruments.calibrate(
            loaded, quiz=quiz, text=text, chat=chat, seed=seed, encoding=encoding, progress=meter
        )
    result.command = command_line(context.obj)
    write_report(lambda: report_of(result))
    if as_json:
        print_json(result)
    else:
        show_calibration(new_console(), result)
