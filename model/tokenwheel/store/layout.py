"""Names the files in a model's two folders.

NAME holds the model alone, and can be shared. NAME.private holds the files that reveal the corpus.
"""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

FORMAT_VERSION = 3
# Increase this when the corpus readers extract different text from the same files than in the last
# release. A run that was started with another version may then resume although its text differs.
READERS_VERSION = 1
MANIFEST = "tokenwheel.json"
CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"  # Only a fine-tuned pretrained model has this.
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
WEIGHTS = "model.safetensors"
# The files are written in this order, so a folder that has weights has all the others too.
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
# overwriting.py explains these two subfolders.
STAGED = ".staged"
READY = ".ready"
TOKENIZER_KEY = "tokenizer_sha256"  # This key is in the metadata of WEIGHTS and RESUME.


def private_folder(folder: Path) -> Path:
    """Returns the path of NAME.private for the model folder NAME, after following any symlink."""
    real = Path(os.path.realpath(folder))
    if real.name == STAGED:  # Earlier releases staged a model in NAME/.staged.
        real = real.parent
    return Path(f"{real}.private")


def staged_model(folder: Path) -> Path:
    """Returns the folder in which a run with --overwrite saves its model until it has finished."""
    return private_folder(folder) / STAGED / "model"


def tokenizer_sha256(pieces: Sequence[bytes]) -> str:
    """Returns a hash of the vocabulary. Saved with the weights, it detects a wrong tokenizer."""
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()


def held_out_sha256(documents: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(documents).encode()).hexdigest()
