"""A folder's record of its training text."""

from pathlib import Path

from tokenwheel.store import layout, reading
from tokenwheel.tokens.seen import SeenText


def read_seen(folder: Path) -> SeenText | None:
    """None where there is no record: in format 1, or where it was removed before sharing."""
    if not reading.locate(folder, layout.SEEN).exists():
        return None
    with reading.part_of(folder, layout.SEEN) as path:
        return SeenText.from_bytes(path.read_bytes())
