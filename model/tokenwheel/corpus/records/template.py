"""Implements --template, which replaces each {name} with the text of the field of that name."""

import re
from collections.abc import Mapping

from tokenwheel.errors import InputError, spelled

# str.format is not used, since it would follow attributes and take widths.
BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
LITERAL_BRACES = {"{{": "{", "}}": "}"}
EXAMPLE = r"'Q: {question}\nA: {answer}'"


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        for found in BRACES.finditer(text):
            if found[0] in LITERAL_BRACES:
                continue
            if not (name := (found[1] or "").strip()):
                raise InputError(
                    f"{spelled('template')}: the brace at character {found.start() + 1} holds no "
                    "name. Write {name} for a field, and {{ or }} for a brace."
                )
            self.names.append(name)
        if not self.names:
            raise InputError(f"{spelled('template')} names no field. Write it as {EXAMPLE}.")

    def fill(self, values: Mapping[str, str]) -> str:
        def replacement(found: re.Match[str]) -> str:
            return LITERAL_BRACES.get(found[0]) or values[found[1].strip()]

        return BRACES.sub(replacement, self.text)
