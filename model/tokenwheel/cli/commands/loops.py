import os
import sys
import tempfile
from typing import Annotated, Any

import typer

from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import Json, Report, command_line
from tokenwheel.cli.outputs import writer
from tokenwheel.cli.reading import reading_keywords
from tokenwheel.corpus.reading import Reading

FILES = "Logs of conversations or of OpenAI responses, anything else that `train` reads, or -."
IN_MEMORY = 10_000_000


@with_flags(Reading)
def loops(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help=FILES)],
    report: Report = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """List the answers in a log that are stuck in a loop."""
    from tqdm import tqdm

    from tokenwheel.api.loops import Tally, scan
    from tokenwheel.views import loops as view
    from tokenwheel.views.meter import Meter

    write_report = writer(report, *files)
    with_file = len(files) > 1 or not (files[0] == "-" or os.path.isfile(files[0]))
    with_file = with_file or files[0].lower().endswith(".zip")
    tally = Tally()
    # The JSON waits on disk, so that a bad record late in a large log leaves none half printed.
    with tempfile.SpooledTemporaryFile(IN_MEMORY, "w+") as texts:
        with Meter() as meter:
            for verdict in scan(files, meter, **reading_keywords(flags)):
                tally.add(verdict)
                if as_json:
                    texts.write(view.as_json(verdict) + "\n")
                elif verdict.loop:
                    tqdm.write(view.line(verdict, with_file))  # above the bar
        write_report(lambda: view.report(tally, with_file, command_line(context.obj)))
        if as_json:
            texts.seek(0)
            view.write_json(tally, texts, sys.stdout)
        else:
            print(view.finding(tally))
