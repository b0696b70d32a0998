"""The class of every command. It groups the flags in --help, and catches common mistakes."""

import copy
import itertools
import re
import sys
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption

from tokenwheel.errors import InputError
from tokenwheel.settings import listed

# A flag with one of these metavars names input data. It is refused when given twice, because the
# first value would be lost. Any other flag may be repeated, since scripts rely on overriding them.
DATA_METAVARS = "FILE", "TEXT", "NAME", "MODEL", "REGEX", "TEMPLATE", "PATH"
NOT_DATA = {"device", "encoding"}
# The values of these flags are literal text, and never the name of a file.
TYPED_TEXT = {"prompt", "stop", "system", "sentence", "separator", "remove", "template"}
HEAD = r"\d+\.\d+"
HEADS = re.compile(rf",?{HEAD}[\d.,]*")
FIRST_GROUP = "Options that most people need"
LAST_GROUP = "Other options"


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Returns the words of the usage line, without the brackets that typer adds to metavars."""
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Lists the flags in groups for --help, starting with those used in the help's examples."""
        examples = (self.help or "").partition("Examples:")[2]
        in_examples = re.findall(r"--[a-z-]+", examples)
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], FIRST_GROUP: []}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            assert record, "no flag is hidden"
            if not isinstance(parameter, TyperOption):
                groups["Arguments"].append((str(parameter.metavar), record[1]))
            elif parameter.opts[0] in in_examples:
                groups[FIRST_GROUP].append(record)
            else:
                groups.setdefault(parameter.rich_help_panel or LAST_GROUP, []).append(record)
        groups[FIRST_GROUP].sort(key=lambda record: in_examples.index(record[0].split()[0]))
        groups[LAST_GROUP] = groups.pop(LAST_GROUP)
        for group, records in groups.items():
            if records:
                with formatter.section(group):
                    formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parses the arguments, and warns or raises if a single-value flag is given twice.

        If the command will read stdin from a terminal, this also tells the user to start typing.
        """
        _refuse_spaced_heads(args)
        for option, values in self._repeated(ctx, args):
            flag = option.opts[0]
            if (option.metavar or "").startswith(DATA_METAVARS) and option.name not in NOT_DATA:
                advice = "Drop the other"
                if option.name == "text_column":
                    advice = f"To join them, give --template '{{{values[0]}}} {{{values[1]}}}'"
                raise InputError(
                    f"{flag} is given twice, as {values[0]!r} and {values[1]!r}, and takes only "
                    f"one. {advice}."
                )
            print(f"{flag} is given twice. The last one counts.", file=sys.stderr)
        rest = super().parse_args(ctx, args)
        if sys.stdin and sys.stdin.isatty() and _names_stdin(ctx.params):
            keys = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
            print(f"Reading standard input. Type or paste, then press {keys}.", file=sys.stderr)
        return rest

    def _repeated(self, ctx: Any, args: list[str]) -> list[tuple[TyperOption, list[str]]]:
        """Returns each option that takes one value but was given several, with those values."""
        # The parser keeps only the last value, so parse with copies that accept any number.
        lenient = copy.copy(self)
        lenient.params = [copy.copy(parameter) for parameter in self.params]
        single = [
            option
            for option in lenient.params
            if isinstance(option, TyperOption) and not option.multiple and not option.is_flag
        ]
        for option in single:
            option.multiple = True
        given = lenient.make_parser(ctx).parse_args(list(args))[0]
        values = [list(dict.fromkeys(given.get(str(option.name), ()))) for option in single]
        return [pair for pair in zip(single, values, strict=True) if len(pair[1]) > 1]


def _refuse_spaced_heads(args: list[str]) -> None:
    """Raises InputError for `--without-heads 2.1 2.2`, where 2.2 would be read as an argument."""
    for index, word in enumerate(args):
        flag, equals, value = word.partition("=")
        if flag.replace("_", "-") != "--without-heads":
            continue
        values = [value] if equals else []
        values += itertools.takewhile(HEADS.fullmatch, args[index + 1 :])
        if len(values) > 1:
            heads = ",".join(re.findall(HEAD, " ".join(values)))
            raise InputError(f"Join the heads with commas and no spaces: --without-heads {heads}")


def _names_stdin(parameters: dict[str, Any]) -> bool:
    return any("-" in listed(value) for name, value in parameters.items() if name not in TYPED_TEXT)
