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
        str | None, option("JSONL or CSV with question, A to D and answer.", "FILE")
    ] = None,
    text: Annotated[
        str | None, option("Text to predict. Default: the held-out text.", "FILE")
    ] = None,
    chat: Annotated[
        bool, option("Ask the quiz through the chat template.", None, "--chat")
    ] = False,
    seed: Annotated[
        int, option("Divides the cases into fitting and testing. Default: 0.", "S")
    ] = 0,
    report: Report = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Test whether 72% means right 72 times in 100."""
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
