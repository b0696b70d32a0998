"""Token healing: takes the prompt's last word back. constraints.py then has it spelled again."""

import dataclasses
import re

from tokenwheel.decoding.texts import Start
from tokenwheel.protocol import Model

MAX_PIECES = 8  # a script without spaces would otherwise give back its whole line
INSIDE_A_WORD = re.compile(rb"[\w\x80-\xff ][\w\x80-\xff]")  # a word brings its leading space


def step_back(model: Model, start: Start) -> Start:
    """The same start with a shorter prompt. The bytes that it lost are `owed`."""
    ids = list(start.prompt)
    pieces = model.tokenizer.pieces
    owed = b""
    for _ in range(MAX_PIECES):
        if len(ids) <= model.opening_length(ids) or not pieces[ids[-1]]:
            break
        if owed and not INSIDE_A_WORD.fullmatch(pieces[ids[-1]][-1:] + owed[:1]):
            break
        owed = pieces[ids.pop()] + owed
    return dataclasses.replace(start, prompt=ids or model.prompt_ids(""), owed=owed)
