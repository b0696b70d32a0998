"""Whether the files that a learner reads are as they were when their fast stand-ins were tested.

Where one has been edited, the edit has to show, so the stand-in is checked again or left out.
"""

import functools
import hashlib
from pathlib import Path

# tests/test_textbook.py fails, and shows the new digest, when one of these files changes.
TESTED = {
    "network/gpt.py": "23f157cbb988",
    "decoding/samplers.py": "7d326531db6d",
    "decoding/draw.py": "c5e185a52d43",
    "decoding/generate.py": "ac0dae90ad8a",
}


@functools.cache
def digest_of(name: str) -> str:
    """Reading as text makes it the same in a checkout with Windows' line ends."""
    path = Path(__file__).parent / name
    source = path.read_text("utf-8") if path.exists() else ""
    return hashlib.sha256(source.encode()).hexdigest()[:12]


def unedited(*names: str) -> bool:
    return all(digest_of(name) == TESTED[name] for name in names)
