"""Reads zip archives without unpacking them to disk, and refuses those that are too large."""

import io
import stat
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath

from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.files import File, Member, is_gzip, kind_of, open_bytes
from tokenwheel.corpus.names import MODEL_MARKERS
from tokenwheel.corpus.notices import Notices
from tokenwheel.errors import first_line
from tokenwheel.progress import size_in_words

# An archive may unpack to the larger of these. Real text compresses 3 to 10 times.
UNPACKED_BYTES = 200_000_000
UNPACKED_RATIO = 20
# zipfile puts no bound on memory when it unpacks the other compression methods.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED = 1  # a bit of an entry's flags
UNPACK = "Unpack it yourself, and name the folder."


def is_archive(source: File) -> bool:
    return kind_of(source) == ".zip" and not is_gzip(source)


def members_of(source: File, notices: Notices) -> Iterator[Member]:
    with open_bytes(source) as file:
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            raise UnreadableError(
                source, f"not a whole zip archive ({first_line(error)}). Download or pack it again."
            ) from error
        entries = archive.infolist()
        if problem := problem_with(entries, unpacking_limit(file.seek(0, io.SEEK_END))):
            raise UnreadableError(source, f"{problem}. {UNPACK}")
        models = {path.parent for path in map(_path_of, entries) if path.name in MODEL_MARKERS}
        for folder in sorted(models):
            notices.skip(f"{source}/{folder}".removesuffix("/."), "a model folder.")
        for entry in sorted(entries, key=lambda each: _path_of(each).parts):
            if models.intersection(_path_of(entry).parents):
                continue
            member = Member(f"{source}/{entry.filename}", archive, entry)
            parts = _path_of(entry).parts
            if not parts or entry.is_dir() or parts[0] == "__MACOSX":  # macOS keeps icons there
                continue
            if any(part.startswith(".") for part in parts):
                notices.skip(member, "hidden.")
            elif stat.S_ISLNK(entry.external_attr >> 16):
                notices.skip(member, "a link or special file.")
            elif is_archive(member) or is_gzip(member):  # it could evade the size limit
                notices.skip(member, f"an archive within an archive. {UNPACK}")
            else:
                yield member


def _path_of(entry: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(entry.filename.replace("\\", "/"))  # some Windows tools write backslashes


def unpacking_limit(packed_size: int) -> int:
    return max(UNPACKED_BYTES, UNPACKED_RATIO * packed_size)


def problem_with(entries: list[zipfile.ZipInfo], limit: int, bytes_used: int = 0) -> str | None:
    """Returns the reason why these zip entries cannot be unpacked, or None if they can."""
    # A false size does no harm, since zipfile never unpacks more than an entry declares.
    size = bytes_used + sum(entry.file_size for entry in entries)
    if size > limit:
        return f"it unpacks to {size_in_words(size)}, past the limit of {size_in_words(limit)}"
    if any(entry.flag_bits & ENCRYPTED for entry in entries):
        return "it has a password"
    if any(entry.compress_type not in METHODS for entry in entries):
        return "it is packed by a method other than Deflate"
    return None
