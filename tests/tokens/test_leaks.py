import io
import random
import string

import pytest

from tokenwheel.corpus.corpus import spool
from tokenwheel.corpus.editing import END
from tokenwheel.progress import SILENT
from tokenwheel.tokens import leaks

SYSTEM = "system: You answer for the bakery on Mill Street, politely and in few words.\nuser: "


def fresh(count, length=120, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_lowercase + "é ", k=length)) for _ in range(count)]


def spooled(documents):
    return spool((text + END for text in documents), io.BytesIO(), None, SILENT)


@pytest.mark.parametrize("start", ["", SYSTEM])
@pytest.mark.parametrize("length", [8, 120])
@pytest.mark.parametrize("repeated", [0, 5])
def test_the_leaked_share_is_that_of_repeated_documents(start, length, repeated):
    training = [start + text for text in fresh(100, length)]
    held_out = training[:repeated] + [start + text for text in fresh(20 - repeated, length, seed=1)]
    _, leaked = leaks.record_and_check(spooled(training), held_out)
    assert leaked == pytest.approx(repeated / 20, abs=0.03)


def test_held_out_text_is_found_wherever_it_now_stands():
    before, passage, after, other = fresh(4, 600)
    corpus = spooled(["emma", before + passage + after, "ava", other])
    corpus.held_out = leaks.spans_in(corpus, [f"<p>{passage}</p>", "ava"])
    rest = "".join(corpus.training_blocks())
    assert not any(passage[start : start + 12] in rest for start in range(len(passage) - 12))
    assert rest.startswith(f"emma{END}{before[:-8]}")
    assert rest.endswith(f"{after[8:]}{END}{other}{END}")
