"""The files of a model's folder, which is made for sharing, and of its private folder."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

FORMAT_VERSION = 3
READERS_VERSION = 1  # raise it when the same files give other text than in the last release
MANIFEST = "tokenwheel.json"
CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"  # only of a fine-tuned pretrained model
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
WEIGHTS = "model.safetensors"
# In the order in which a folder is filled: with weights there, everything else is too.
PUBLIC_FILES = MANIFEST, CONFIG, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, WEIGHTS
EVERY_MODELS_FILES = frozenset(PUBLIC_FILES) - {GENERATION_CONFIG}

# Formats 1 and 2 have these beside the weights, and no PRIVATE_MANIFEST.
PRIVATE_MANIFEST = "tokenwheel-private.json"
VALIDATION = "validation.jsonl"
SEEN = "seen.npz"  # from format 2 on
METRICS = "metrics.jsonl"
RESUME = "resume.safetensors"
PRIVATE_FILES = PRIVATE_MANIFEST, VALIDATION, SEEN, METRICS, RESUME

FILES = *PUBLIC_FILES, *PRIVATE_FILES
LOCK = ".lock"
STAGED = ".staged"  # in the private folder: a run that will replace the model
READY = ".ready"  # in either folder: that run's finished files, while they are moved into place
TOKENIZER_KEY = "tokenizer_sha256"  # in the metadata of WEIGHTS and RESUME


def private_folder(folder: Path) -> Path:
    """Returns NAME.private, which lies beside the model's real folder, not beside a link to it."""
    real = Path(os.path.realpath(folder))  # earlier releases staged a model in NAME/.staged
    return Path(f"{real.parent if real.name == STAGED else real}.private")


def staged_model(folder: Path) -> Path:
    """Returns where a run that will replace the folder's model keeps its own model until then."""
    return private_folder(folder) / STAGED / "model"


def tokenizer_sha256(pieces: Sequence[bytes]) -> str:
    """Returns a hash of the pieces, which ties weights to their tokenizer."""
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()


def held_out_sha256(documents: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(documents).encode()).hexdigest()
