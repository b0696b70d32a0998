"""Recognises common binary formats, so that an error can say how to convert the file to text."""

from tokenwheel.errors import InputError


class UnreadableError(InputError):
    """Raised for a file with no readable text. In a folder, such a file is skipped instead."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"{name}: {reason}")
        self.reason = reason


FORMATS = [
    ("a word processor's own file", "Save it as DOCX or plain text", "doc odt pages wpd wps"),
    ("a spreadsheet", "Save it as XLSX or CSV", "xlsb xls ods numbers"),
    ("a set of slides", "Export it as PDF", "pptx ppt odp key"),
    ("an e-book", "Convert it to EPUB or plain text", "mobi azw azw3 djvu"),
    ("an archive", "Unpack it, and name the folder", "7z rar tar tgz bz2 xz zst zip"),
    ("a picture", "Get its text with an OCR program", "png jpg jpeg gif webp heic tif tiff bmp"),
    ("sound or video", "Give a transcript", "mp3 wav m4a ogg opus flac aac mp4 mov mkv avi webm"),
    ("a database", "Export the table as CSV", "db sqlite sqlite3 mdb accdb"),
    ("a table in binary form", "Export it as Parquet or CSV", "arrow feather pkl pickle npy h5"),
    ("a mailbox", "Export the messages as plain text", "pst ost msg"),
]
# Formats that we do read, but only from a file whose name says what it is.
SIGNATURES = {
    b"%PDF-": ("a PDF", ".pdf"),
    b"PK\x03\x04": ("a zip archive", ".zip, .docx, .xlsx or .epub, whichever it is"),
    b"\x1f\x8b": ("packed with gzip", ".gz"),
    b"PAR1": ("a Parquet table", ".parquet"),
}


def known_format(kind: str, start: bytes) -> str | None:
    """Returns a message on how to convert a file of a known binary format, or None otherwise."""
    for what, way_out, endings in FORMATS:
        if kind[1:] in endings.split():
            return f"this is a binary file: {what} ({kind[1:].upper()}). {way_out}."
    for signature, (what, ending) in SIGNATURES.items():
        if start.startswith(signature):
            return f"this is {what}, not text. Give it as a file whose name ends in {ending}."
    return None
