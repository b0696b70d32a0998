"""A model of short documents, such as names, reads each prompt as the start of one."""

import json
from typing import Any

from tokenwheel.tokens.tokenizer import Tokenizer

MIN_DOCUMENTS = 20  # with fewer, the model has hardly seen one begin
MAX_MEAN_BYTES = 2_000


def are_short(manifest: dict[str, Any]) -> bool:
    corpus = manifest["corpus"]
    enough = corpus["documents"] >= MIN_DOCUMENTS
    return bool(enough and corpus["bytes"] <= MAX_MEAN_BYTES * corpus["documents"])


def tokenizer_json(tokenizer: Tokenizer, manifest: dict[str, Any]) -> str:
    """The definition with which transformers puts before a text just what we put there."""
    parts = json.loads(tokenizer.definition)
    if not are_short(manifest):
        if "TemplateProcessing" not in json.dumps(parts["post_processor"]):
            return tokenizer.definition
        return json.dumps(parts | {"post_processor": None})  # it was another model's
    token = tokenizer.end_token
    opening = {"SpecialToken": {"id": token, "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    parts["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [opening, first],
        "pair": [opening, first, opening, second],
        "special_tokens": {token: {"id": token, "ids": [tokenizer.end_of_text], "tokens": [token]}},
    }
    return json.dumps(parts)
