import io

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import tokenwheel as tw
from support import SHARED, needs_shared, story
from tokenwheel.corpus import corpus
from tokenwheel.corpus.editing import END
from tokenwheel.progress import SILENT
from tokenwheel.tokens.token_file import open_tokens, token_file
from tokenwheel.tokens.tokenizer import Tokenizer


def split(documents, max_bytes=None):
    made = corpus.spool((text + END for text in documents), io.BytesIO(), max_bytes, SILENT)
    made.held_out = corpus.choose_held_out(made)
    return made


@given(st.text() | st.text(" \n\t'sé1<|endoftext>\0"))
def test_any_text_encodes_and_decodes_whole(model, text):
    ids = model.tokenizer.encode(text + "<|endoftext|>")
    assert model.text_of(ids) == text + "<|endoftext|>"
    assert model.tokenizer.end_of_text not in ids


def test_a_lone_surrogate_is_refused(model):
    with pytest.raises(tw.InputError, match="U\\+D83D"):
        tw.generate(model, "a\ud83d")


@needs_shared
@pytest.mark.parametrize("name", ["kafka-die-verwandlung", "chekhov-duel", "wikitext2-test"])
def test_ids_equal_those_of_the_tokenizers_library(name):
    text = (SHARED / f"{name}.txt").read_text("utf-8")[:100_000]
    ours = Tokenizer.learn([text], 1024)
    assert ours.encode(text) == tokenizers.Tokenizer.from_str(ours.definition).encode(text).ids


@pytest.mark.parametrize("letter", " -a你")
def test_a_million_of_one_character(letter):
    text = f"Before {letter * 1_000_000} after"
    tokenizer = Tokenizer.learn([text], 300)
    assert max(map(len, tokenizer.pieces)) <= 32
    assert b"".join(tokenizer.pieces[i] for i in tokenizer.encode(text)).decode() == text


@pytest.mark.parametrize(
    "documents",
    [
        [story(3000)],
        [story(25_000), "Forty bytes, or about that many of them."],
        ["你好世界" * 9000],
        story(900).splitlines(),
    ],
    ids=["one", "large and tiny", "no spaces", "many"],
)
def test_a_spread_tenth_is_held_out_and_the_rest_is_the_token_file(documents):
    made = split(documents)
    assert 0.08 < 1 - made.training_size / made.size < 0.12
    assert made.held_out[0][0] < made.size / 4 < made.size * 3 / 4 < made.held_out[-1][1]
    rest = bytearray(made.read(0, made.size))
    for start, end in reversed(made.held_out):
        del rest[start:end]
    tokenizer = Tokenizer.learn(made.training_sample(20_000), 300)
    ids = open_tokens(token_file(made, tokenizer, SILENT))
    assert b"".join(tokenizer.pieces[i] or b"\0" for i in ids) == b"\0" + rest


def test_whole_documents_are_held_out_where_there_are_enough(monkeypatch):
    monkeypatch.setattr(corpus, "MAX_DOCUMENT_SPANS", 256)
    documents = [f"document {number}" for number in range(1000)]
    held_out = split(documents).held_out_documents()
    assert set(held_out) < set(documents)
    assert len({text[-1] for text in held_out}) > 1


def test_held_out_text_is_capped_and_max_bytes_cuts_between_characters():
    assert sum(end - start for start, end in split(["word " * 900_000]).held_out) <= 121_000
    assert (
        split(["é" * 1000, "never read"], max_bytes=1001).read(0, 9999).decode() == "é" * 500 + END
    )


def test_no_piece_holds_a_long_number():
    numbers = ["4155550199", "٤١٥٥٥٥٠١٩٩", "2024"]
    text = story() + "".join(f"Ring {number} now.\n" for number in numbers) * 12
    ours = Tokenizer.learn([text], 1024)
    digits = [sum(map(str.isdigit, piece.decode(errors="ignore"))) for piece in ours.pieces]
    assert max(digits) == 3
    assert ours.encode(text) == tokenizers.Tokenizer.from_str(ours.definition).encode(text).ids


def test_the_token_file_is_cached_by_content(model):
    first, again, other = (
        token_file(split([text]), model.tokenizer, SILENT)
        for text in (story(), story(), story(seed=1))
    )
    assert first == again != other
