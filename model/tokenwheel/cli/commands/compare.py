import os
from pathlib import Path
from typing import Annotated, Any

import typer

from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import (
    MODEL_HELP,
    Chat,
    Device,
    Json,
    Report,
    Seed,
    Stop,
    System,
    command_line,
    option,
    print_json,
    typed,
)
from tokenwheel.cli.outputs import writer
from tokenwheel.cli.reading import reading_keywords
from tokenwheel.corpus.reading import Reading
from tokenwheel.errors import InputError, Interrupted, UnfinishedError

STRATEGY_HELP = (
    "greedy, temperature=0.8,top_k=40, or a sweep like top_p=0.8:1:0.1; may be repeated."
)
PROMPTS = "Prompts"
SERVED = "A model on a server"
FILES = "Other texts and results"
NOT_PASSED = "names", "device", "custom", "from_json", "report", "csv", "as_json"


@with_flags(Reading)
def compare(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[MODEL]", help=MODEL_HELP)] = None,
    strategy: Annotated[list[str] | None, option(STRATEGY_HELP, "SPEC")] = None,
    config: Annotated[str | None, option("A TOML set of strategies.", "FILE")] = None,
    recommend: Annotated[
        bool, option("Search for the best settings.", None, "--recommend")
    ] = False,
    cure: Annotated[
        str | None,
        option("The setting in use: find the least change that stops its loops.", "SPEC"),
    ] = None,
    samples: Annotated[int, option("Continuations of each prompt. Default: 1.", "N")] = 1,
    max_new_tokens: Annotated[int | None, option("Their length. Default: 256.", "N")] = None,
    stop: Stop = None,
    seed: Seed = None,
    unit: Annotated[str, option("token suits scripts without spaces.", "word|token")] = "word",
    prompts: Annotated[
        str | None,
        option("Lines, records, or sums. Default: held-out text.", "FILE", group=PROMPTS),
    ] = None,
    max_prompts: Annotated[
        int | None, option("Default: 100 held out, or all of a file.", "N", group=PROMPTS)
    ] = None,
    chat: Chat = False,
    system: System = None,
    match: Annotated[
        str, option("A right text holds the answer, or is just it.", "words|exact", group=PROMPTS)
    ] = "words",
    endpoint: Annotated[
        str | None, option("An OpenAI-compatible server that has MODEL.", "URL", group=SERVED)
    ] = None,
    engine: Annotated[
        str | None,
        option(
            "llama.cpp, vllm, ollama, lmstudio or openai. Default: ask it.", "ENGINE", group=SERVED
        ),
    ] = None,
    concurrency: Annotated[int, option("Requests at once. Default: 4.", "N", group=SERVED)] = 4,
    timeout: Annotated[float, option("For each. Default: 120.", "SECONDS", group=SERVED)] = 120,
    texts: Annotated[
        list[str] | None, option("Measure finished text; needs no MODEL.", "FILE...", group=FILES)
    ] = None,
    from_json: Annotated[
        str | None, option("Show a saved --json result again.", "FILE", group=FILES)
    ] = None,
    report: Report = None,
    csv: Annotated[Path | None, option("Write the table as CSV.", "FILE.csv", group=FILES)] = None,
    memory_gb: Annotated[float, option("Memory for a batch. Default: 2.", "GB")] = 2.0,
    device: Device = None,
    as_json: Json = False,
    custom: Annotated[str | None, typer.Option(hidden=True)] = None,
    **flags: Any,
) -> None:
    """Measure repetition, variety and quality for each strategy."""
    from tokenwheel.api import comparison, loading
    from tokenwheel.comparison.saved import read_saved
    from tokenwheel.comparison.strategies import files_run
    from tokenwheel.views.comparison.spreadsheet import comparison_csv
    from tokenwheel.views.comparison.tables import show_comparison
    from tokenwheel.views.html.report import report_of
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.terminal import new_console

    if custom:
        raise InputError(f"Here a function is a row of its own. Give --strategy custom={custom}.")
    reading = reading_keywords(flags)
    # An option takes one value, so the second and later files of --texts arrive as arguments.
    files = [*texts, *(name for name in names or () if Path(name).is_file())] if texts else []
    models = [name for name in names or () if name not in files]
    if len(models) > 1:
        raise InputError(f"{models[1]}: no such file, and only one MODEL can be named. Check it.")
    code = files_run([*(strategy or ()), cure or ""])
    inputs = prompts, config, from_json, *files, *code
    write_report = writer(report, csv, *inputs)
    write_csv = writer(csv, *inputs)
    stopped = None
    meter = Meter()
    if from_json:
        if models or strategy or config or prompts or texts or recommend or cure or endpoint:
            raise InputError(
                "--from-json shows a saved result. Give only --report or --csv with it."
            )
        result = read_saved(from_json, Reading.from_keywords(reading).encoding)
    else:
        passed = {k: v for k, v in context.params.items() if k not in (*NOT_PASSED, *flags)}
        passed["texts"] = [Path(file) if file != "-" else file for file in files]
        passed["stop"] = [typed(text) for text in stop or ()]
        passed["system"] = system and typed(system)
        model = models[0] if models else None
        try:
            with meter:
                loaded = loading.load(model, device=device) if model and not endpoint else model
                result = comparison.compare(loaded, **passed, **reading, progress=meter)
        except (Interrupted, UnfinishedError) as error:
            if not getattr(error.saved, "rows", None):
                raise
            stopped = error
            result = error.saved
        drawn = ["--seed", str(result.seed)] if seed is None and result.seed is not None else []
        # A saved result keeps whole paths, so that its command runs. Its report shortens them.
        named = config, report, csv, *code
        result.paths += [str(path) for path in named if os.path.isabs(path or "")]
        result.command = command_line([*context.obj, *drawn], shorten=str)
    write_report(lambda: report_of(result))
    write_csv(lambda: "\ufeff" + comparison_csv(result))  # the mark tells Excel that it is UTF-8
    if as_json:
        print_json(result)
    else:
        result.notices = [text for text in result.notices if text not in meter.told]
        show_comparison(new_console(), result)
    if stopped:
        raise stopped
