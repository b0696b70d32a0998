import random
from pathlib import Path

import pytest

import tokenwheel as tw
from support import TINY, Notices, story
from tokenwheel.corpus.builtin import manual

ANY_PIECES = TINY | {"pieces": None}
HAN = [chr(code) for code in random.Random(0).sample(range(0x4E00, 0x9FA5), 1500)]


def learnt_from(text):
    Path("a.txt").write_text(text, "utf-8")
    tw.train("a.txt", out="m", steps=1, overwrite=True, **ANY_PIECES)
    return tw.load("m")


def test_a_large_alphabet_is_spelled_in_whole_characters():
    rng = random.Random(0)
    zipf = [1 / rank for rank in range(3, len(HAN) + 3)]
    lines = ["".join(rng.choices(HAN, zipf, k=20)) + "。\n" for _ in range(10_000)]
    model = learnt_from("".join(lines))
    ids = [id_ for text in model.held_out for id_ in model.tokenizer.encode(text)]
    pieces = [model.tokenizer.pieces[id_].decode(errors="replace") for id_ in ids]
    assert sum("\ufffd" in piece for piece in pieces) < 0.03 * len(ids)


def test_a_few_quoted_characters_add_no_pieces():
    quoting = learnt_from(manual.prose() + " ".join(HAN[:10] * 10)).tokenizer.pieces
    assert len(quoting) == 1024


@pytest.mark.parametrize(("times", "is_piece"), [(2, False), (9, False), (10, True)])
def test_a_word_becomes_a_piece_only_from_ten_occurrences(times, is_piece):
    """The name comes first, where nothing is held out."""
    model = learnt_from("Met Quixby.\n" * times + story(140))
    assert (b" Quixby" in model.tokenizer.pieces) == is_piece


@pytest.mark.parametrize("script", ["latin", "han"])
def test_every_learnt_piece_occurs_ten_times_in_the_training_text(script):
    rng = random.Random(0)
    zipf = [1 / rank for rank in range(3, len(HAN) + 3)]
    han = "".join("".join(rng.choices(HAN, zipf, k=20)) + "。\n" for _ in range(600))
    text = story(140) if script == "latin" else han
    model = learnt_from(text)
    learnt = [piece for piece in model.tokenizer.pieces if len(piece) > 1]
    held_out = "\0".join(model.held_out).encode()
    assert len(learnt) > 50
    assert min(text.encode().count(piece) - held_out.count(piece) for piece in learnt) >= 10


def test_a_text_with_no_common_pair_trains_on_bytes_and_says_so():
    rng = random.Random(0)
    Path("a.txt").write_text("".join(chr(rng.randrange(33, 127)) for _ in range(600)))
    notices = Notices()
    trained = tw.train("a.txt", out="m", steps=5, progress=notices, **TINY)
    assert "The tokenizer has 257 pieces, not the 300 that you asked for." in notices.text
    assert trained.steps == 5 and tw.generate("m", seed=1)[0].token_ids
