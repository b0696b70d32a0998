"""Handles models that were trained on many short documents, such as names.

Such a model gets an end-of-text token before each prompt, so that the prompt starts a document.
"""

import json
from typing import Any

from tokenwheel.tokens.tokenizer import Tokenizer

MIN_DOCUMENTS = 20  # With fewer, the model has seen too few starts of a document to learn from.
MAX_MEAN_BYTES = 2_000


def are_short(manifest: dict[str, Any]) -> bool:
    corpus = manifest["corpus"]
    enough = corpus["documents"] >= MIN_DOCUMENTS
    return bool(enough and corpus["bytes"] <= MAX_MEAN_BYTES * corpus["documents"])


def tokenizer_json(tokenizer: Tokenizer, manifest: dict[str, Any]) -> str:
    """Returns the content of tokenizer.json, set up so that transformers encodes prompts as we do.

    It puts an end-of-text token before a prompt only if the model was trained on short documents.
    """
    parts = json.loads(tokenizer.definition)
    if not are_short(manifest):
        if "TemplateProcessing" not in json.dumps(parts["post_processor"]):
            return tokenizer.definition
        # The tokenizer was taken from a model that does add a token.
        return json.dumps(parts | {"post_processor": None})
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
