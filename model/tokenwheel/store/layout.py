"""The model folder's files."""

import hashlib
from collections.abc import Sequence

FORMAT_VERSION = 2
MANIFEST = "tokenwheel.json"
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
VALIDATION = "validation.jsonl"
METRICS = "metrics.jsonl"
RESUME = "resume.safetensors"
SEEN = "seen.npz"  # from format 2 on
GENERATION_CONFIG = "generation_config.json"  # only of a fine-tuned pretrained model
# In the order in which a folder is filled: with weights there, everything else is too.
FILES = (
    MANIFEST,
    CONFIG,
    GENERATION_CONFIG,
    TOKENIZER,
    TOKENIZER_CONFIG,
    VALIDATION,
    SEEN,
    METRICS,
    RESUME,
    WEIGHTS,
)
LOCK = ".lock"
STAGED = ".staged"  # a run that will replace this folder's model
READY = ".ready"  # the same, whole, while its files are moved into place
TOKENIZER_KEY = "tokenizer_sha256"  # in the metadata of WEIGHTS and RESUME


def tokenizer_sha256(pieces: Sequence[bytes]) -> str:
    """Ties weights to the tokenizer that they were trained with."""
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()


def held_out_sha256(documents: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(documents).encode()).hexdigest()
