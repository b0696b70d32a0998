"""The options that several commands share, and helpers that read their values."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tokenwheel.cli.command import TYPED_TEXT
from tokenwheel.decoding.rules.custom import FromFile
from tokenwheel.decoding.rules.sampling import LESSON, Sampling
from tokenwheel.decoding.rules.specs import parse_biases, shell_line
from tokenwheel.errors import InputError
from tokenwheel.progress import without_folder
from tokenwheel.settings import CHAT_FLAG, ENCODING_FLAG, SEED_FLAG, SYSTEM_FLAG

MAX_FILE_CHARACTERS = 10_000_000
HIDDEN_PATTERN = "YOUR-PATTERN"  # Reports show this for --remove, whose pattern may be private.


def option(help_: str, metavar: str | None = None, *names: str) -> Any:
    """Returns a typer option that does not print its default, since our help texts state it."""
    return Option(*names, help=help_, metavar=metavar, show_default=False)


MODEL_HELP = (
    "The model to use: `storyteller`, which comes with tokenwheel, or a folder that `train` wrote. "
    "If you installed the `hub` extra, it may also be the name of a model on Hugging Face."
)
ModelName = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Json = Annotated[bool, option("Print the result as one JSON object.", None, "--json")]
Seed = Annotated[int | None, option(SEED_FLAG.help, SEED_FLAG.metavar)]
Device = Annotated[
    str | None,
    option("Run on cpu, cuda or mps. Default: cuda if it is available, otherwise cpu.", "NAME"),
]
Prompt = Annotated[str | None, option(r"Continue this text. Type \n for a line end.", "TEXT")]
PromptFile = Annotated[
    str | None,
    option("Take the prompt from a file, exactly as it is. Give - for standard input.", "FILE"),
]
MaxNewTokens = Annotated[int, option("Write at most N tokens in each text. Default: 256.", "N")]
Chat = Annotated[bool, option(CHAT_FLAG.help, None, "--chat")]
System = Annotated[str | None, option(SYSTEM_FLAG.help, SYSTEM_FLAG.metavar)]
WithoutHeads = Annotated[
    list[str] | None,
    option(
        "Switch these attention heads off. For example, 2.1,2.2 means the first two heads of the "
        "second layer. The saved model is not changed.",
        "LAYER.HEAD,…",
    ),
]
Encoding = Annotated[str, option(ENCODING_FLAG.help, ENCODING_FLAG.metavar)]
Report = Annotated[
    Path | None, option("Write a report, as one self-contained HTML file.", "FILE.html")
]
QuoteCorpus = Annotated[
    bool,
    option(
        "Let the report quote the part of your text that was held out from training. Without this "
        "flag it does not, so that you can share the report safely.",
        None,
        "--quote-corpus",
    ),
]
Host = Annotated[
    str,
    option(
        "Listen on this address. Give 0.0.0.0 to let other machines connect. Default: 127.0.0.1.",
        "ADDRESS",
    ),
]
AllowHost = Annotated[
    list[str] | None,
    option(
        "Also accept requests addressed to this host name. You can give it more than once.",
        "NAME",
    ),
]
AllowOrigin = Annotated[
    list[str] | None,
    option(
        "Let web pages from this site, such as http://localhost:3000, call the API. You can give "
        "it more than once.",
        "URL",
    ),
]
Greedy = Annotated[
    bool, Option("--greedy", help="Always take the likeliest piece.", rich_help_panel=LESSON)
]


def sampling_from(greedy: bool, flags: dict[str, Any]) -> Sampling:
    named = {name: value for name, value in flags.items() if value is not None}
    if "logit_bias" in named:
        named["logit_bias"] = parse_biases(named["logit_bias"])
    if "custom" in named:
        named["custom"] = FromFile(named["custom"])
    return Sampling.of(greedy, named)


def typed(text: str) -> str:
    r"""Replaces each \n typed on the command line with a newline. Typing \\n gives a literal \n."""
    # Under an ASCII locale, Python hands over the bytes of other characters as surrogates.
    text = text.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return re.sub(r"\\(\\?)n", lambda found: "\\n" if found[1] else "\n", text)


def typed_or_read(flag: str, text: str | None, file: str | None, encoding: str) -> str | None:
    """Returns text that the user gave either directly (--prompt) or in a file (--prompt-file)."""
    from tokenwheel.corpus.files import read_text

    if text is not None and file is not None:
        raise InputError(f"{flag} and {flag}-file both give the {flag[2:]}. Give only one.")
    if file:
        return read_text(file, encoding, MAX_FILE_CHARACTERS)
    return text and typed(text)


def print_json(value: Any) -> None:
    """Prints JSON, in ASCII so that it is safe on any terminal."""
    print(json.dumps(value.model_dump() if hasattr(value, "model_dump") else value))


def command_line(arguments: Iterable[str], shorten: Callable[[str], str] = without_folder) -> str:
    """Returns the command to show in a report. Paths may be private, so they are shortened."""

    def shown(flag: str, value: str) -> str:
        if flag == "--remove":
            return HIDDEN_PATTERN
        return value if flag.removeprefix("--") in TYPED_TEXT else shorten(value)

    words = ["tokenwheel"]
    for word in arguments:
        flag, equals, value = word.partition("=")
        is_joined = equals and flag.startswith("--") and words[-1] != "--remove"
        words.append(f"{flag}={shown(flag, value)}" if is_joined else shown(words[-1], word))
    return shell_line(words)
