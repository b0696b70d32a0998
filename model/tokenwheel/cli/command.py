"""What every command does alike: --help in groups, and care with a flag that is given twice."""

import copy
import re
import sys
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption

from tokenwheel.errors import InputError

# Flags that take one of these bring data, which a second value would silently drop. The others
# only choose a way of working, and scripts rely on a later one overriding an earlier.
DATA_METAVARS = "FILE", "TEXT", "NAME", "MODEL", "REGEX", "TEMPLATE", "PATH"
NOT_DATA = {"device", "encoding"}
TYPED_TEXT = {"prompt", "stop", "system", "sentence", "separator", "remove", "template"}
HEAD = r"\d+\.\d+"
SPACED_HEADS = re.compile(rf"--without[-_]heads[=\0][\d.,]+(?:\0,?{HEAD}[\d.,]*)+(?![^\0])")
FIRST_GROUP = "Options that most people need"
LAST_GROUP = "Other options"


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Arguments are shown as their metavars are written: typer would add brackets."""
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Lists the flags in groups. Those that the examples use come first, in that order."""
        in_examples = re.findall(r"--[a-z-]+", self.help or "")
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
        if spaced := SPACED_HEADS.search("\0".join(args)):
            heads = ",".join(re.findall(HEAD, spaced[0]))
            raise InputError(f"Join the heads with commas and no spaces: --without-heads {heads}")
        for option, values in self._repeated(ctx, args):
            flag = option.opts[0]
            if (option.metavar or "").startswith(DATA_METAVARS) and option.name not in NOT_DATA:
                way_out = "Drop the other"
                if option.name == "text_column":
                    way_out = f"To join them, give --template '{{{values[0]}}} {{{values[1]}}}'"
                raise InputError(
                    f"{flag} is given twice, as {values[0]!r} and {values[1]!r}, and takes only "
                    f"one. {way_out}."
                )
            print(f"{flag} is given twice. The last one counts.", file=sys.stderr)
        rest = super().parse_args(ctx, args)
        if sys.stdin and sys.stdin.isatty() and _names_stdin(ctx.params):
            keys = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
            print(f"Reading standard input. Type or paste, then press {keys}.", file=sys.stderr)
        return rest

    def _repeated(self, ctx: Any, args: list[str]) -> list[tuple[TyperOption, list[str]]]:
        """Parses with every option made repeatable, to see the values that would be lost."""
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


def _names_stdin(parameters: dict[str, Any]) -> bool:
    for name, value in parameters.items():
        if name not in TYPED_TEXT and "-" in (
            value if isinstance(value, list | tuple) else [value]
        ):
            return True
    return False
