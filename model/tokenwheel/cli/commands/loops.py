import os
import sys
import tempfile
from typing import Annotated, Any

import typer

from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import Json, Report, command_line, option
from tokenwheel.cli.outputs import writer
from tokenwheel.cli.reading import reading_keywords
from tokenwheel.corpus.reading import Reading
from tokenwheel.errors import InputError

FILES = (
    "The logs to scan. Each may be a file, a folder, a zip archive or a pattern such as '*.jsonl'. "
    "Give - for standard input."
)
FAIL_ABOVE = "Exit with status 1 if more than this share of the texts is stuck. For 2%, give 0.02."
MOST_JSON_IN_MEMORY = 10_000_000  # bytes; more than this goes to a temporary file


@with_flags(Reading)
def loops(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help=FILES)],
    fail_above: Annotated[float | None, option(FAIL_ABOVE, "SHARE")] = None,
    report: Report = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """List the answers in a log that are stuck in a loop.

    The command knows the log formats of OpenAI, Anthropic, Gemini, Ollama, llama.cpp, vLLM, Open
    WebUI, lm-eval and Whisper. In any other log it looks for the field that holds the answer. If
    several fields could be the answer, it lists them, and you choose one with --text-column.

    \b
    Examples:
      tokenwheel loops answers.jsonl --report loops.html
      tokenwheel loops results.csv --text-column output
      tokenwheel loops logs/ --fail-above 0.02
    """
    from tqdm import tqdm

    from tokenwheel.api.loops import Tally
    from tokenwheel.api.scanning import scan
    from tokenwheel.corpus.logs.log import Log
    from tokenwheel.views import loops as view
    from tokenwheel.views.meter import Meter

    if fail_above is not None and not 0 <= fail_above < 1:
        raise InputError(
            f"--fail-above {fail_above:g}: the share must be at least 0 and less than 1. "
            "For 2%, give 0.02."
        )
    write_report = writer(report, *files)
    with_file = _may_be_several(files)
    tally = Tally()
    # The JSON is printed only at the end, so that an error late in a log leaves no partial output.
    with tempfile.SpooledTemporaryFile(MOST_JSON_IN_MEMORY, "w+") as texts:
        with Meter() as meter:
            log = Log(files, Reading.from_keywords(reading_keywords(flags)), meter)
            for verdict in scan(log):
                is_new_loop = tally.add(verdict)
                if as_json:
                    texts.write(view.as_json(verdict) + "\n")
                elif is_new_loop:
                    tqdm.write(view.line(verdict, with_file))  # This prints above the progress bar.
        write_report(lambda: view.report(tally, log.account, with_file, command_line(context.obj)))
        if as_json:
            texts.seek(0)
            view.write_json(tally, log.account, texts, sys.stdout)
        else:
            print(view.finding(tally, log.account))
    if fail_above is not None and tally.rate > fail_above:
        print(f"More than {100 * fail_above:g}% of the texts are stuck.", file=sys.stderr)
        raise typer.Exit(1)


def _may_be_several(files: list[str]) -> bool:
    """Returns whether the arguments could refer to several files, as a folder or a zip can."""
    first, *others = files
    is_one_file = first == "-" or (os.path.isfile(first) and not first.lower().endswith(".zip"))
    return bool(others) or not is_one_file
