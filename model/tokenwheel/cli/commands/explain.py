import os
from typing import Annotated, Any

import typer

from tokenwheel.cli import options
from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import option, typed, typed_or_read
from tokenwheel.cli.outputs import writer
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.errors import InputError


@with_flags(Sampling)
def explain(
    context: typer.Context,
    model: options.ModelName,
    prompt: options.Prompt = None,
    prompt_file: options.PromptFile = None,
    text: Annotated[
        str | None,
        option("Explain this answer to the prompt, instead of one that the model writes.", "TEXT"),
    ] = None,
    text_file: Annotated[
        str | None,
        option("Read the answer to explain from a file. Give - for standard input.", "FILE"),
    ] = None,
    greedy: options.Greedy = False,
    seed: Annotated[int, option("Sample with this seed. Default: 1.", "S")] = 1,
    max_new_tokens: options.MaxNewTokens = 256,
    chat: options.Chat = False,
    system: options.System = None,
    without_heads: options.WithoutHeads = None,
    report: options.Report = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = None,
    as_json: options.Json = False,
    **settings: Any,
) -> None:
    """Explain why a text got stuck in a loop.

    The model continues the prompt, and the command shows where the loop began, what keeps it going
    and what to try instead. Decoding is greedy unless you give other decoding flags. To explain an
    answer that you already have, give --text or --text-file. You cannot use --rewind or
    --token-healing here.

    \b
    Examples:
      tokenwheel explain storyteller --prompt "The cat" --report why.html
      tokenwheel explain runs/chat --chat --prompt "List 40 names." --text-file answer.txt
    """
    from tokenwheel.api import explanation, loading
    from tokenwheel.views.explanation import show_explanation
    from tokenwheel.views.html.report import report_of
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.terminal import new_console

    if text and os.path.isfile(text):
        raise InputError(f"--text takes the answer itself. To read {text}, give --text-file.")
    if text_file and text_file.lower().endswith(".jsonl"):
        raise InputError(f"{text_file} looks like a log. Save one of its answers as plain text.")
    write_report = writer(report, prompt_file, text_file)
    has_flags = any(value is not None for value in settings.values())
    sampling = options.sampling_from(greedy or not has_flags, settings)
    prompt = typed_or_read("--prompt", prompt, prompt_file, encoding)
    text = typed_or_read("--text", text, text_file, encoding)
    with Meter() as meter:
        result = explanation.explain(
            loading.load(model, device=device, without_heads=without_heads),
            prompt or "",
            sampling,
            text=text,
            seed=seed,
            max_new_tokens=max_new_tokens,
            chat=chat,
            system=system and typed(system),
            progress=meter,
        )
    if result.remedy and device:
        result.remedy.command += " " + shell_line(["--device", device])
    result.command = options.command_line(context.obj, shorten=str)
    files = prompt_file, text_file, report
    result.paths += [str(path) for path in files if os.path.isabs(path or "")]
    write_report(lambda: report_of(result))
    if as_json:
        options.print_json(result)
    else:
        show_explanation(new_console(), result)
