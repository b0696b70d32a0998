import json
import zipfile
from pathlib import Path

import pytest

from support import Notices
from tokenwheel.corpus.editing import END, document_parts
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.sources import read_corpus


@pytest.fixture
def save():
    """Writes text or bytes as they are, a dict as the files of a zip, and the rest as JSON."""

    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict) and path.suffix != ".json":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for member, data in content.items():
                    archive.writestr(member, data)
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".jsonl":
            path.write_text("".join(json.dumps(record) + "\n" for record in content))
        else:
            path.write_text(json.dumps(content))
        return name

    return write


@pytest.fixture
def told():
    return Notices()


@pytest.fixture
def read(told):
    """The documents that training would get."""

    def documents(*data, **reading):
        parts = document_parts(read_corpus(data, Reading(**reading), told))
        return "".join(text + END if ends else text for text, ends in parts).split(END)[:-1]

    return documents
