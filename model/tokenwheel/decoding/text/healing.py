"""Token healing: removes the prompt's last word, so that the model can tokenize it afresh.

The rule `token_healing` in rules/constraints.py then makes the output begin with the removed bytes.
"""

import dataclasses
import re

from tokenwheel.decoding.texts import Start
from tokenwheel.protocol import Model

MAX_TOKENS = 8  # Without a limit, a script that has no spaces would lose its whole line.
# The space before a word belongs to it.
INSIDE_A_WORD = re.compile(rb"[\w\x80-\xff ][\w\x80-\xff]")


def step_back(model: Model, start: Start) -> Start:
    ids = list(start.prompt)
    tokens = model.tokenizer.pieces
    removed = b""
    for _ in range(MAX_TOKENS):
        if len(ids) <= model.opening_length(ids) or not tokens[ids[-1]]:
            break
        if removed and not INSIDE_A_WORD.fullmatch(tokens[ids[-1]][-1:] + removed[:1]):
            break
        removed = tokens[ids.pop()] + removed
    return dataclasses.replace(start, prompt=ids or model.prompt_ids(""), forced_prefix=removed)
