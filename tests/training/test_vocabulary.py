import random
from pathlib import Path

import tokenwheel as tw
from support import TINY, story

ANY_PIECES = TINY | {"pieces": None}
HAN = [chr(code) for code in random.Random(0).sample(range(0x4E00, 0x9FA5), 1500)]


def learnt_from(text):
    Path("a.txt").write_text(text, "utf-8")
    tw.train("a.txt", out="m", steps=1, overwrite=True, **ANY_PIECES)
    return tw.load("m")


def test_a_large_alphabet_is_spelled_in_whole_characters():
    rng = random.Random(0)
    zipf = [1 / rank for rank in range(3, len(HAN) + 3)]
    lines = ["".join(rng.choices(HAN, zipf, k=20)) + "。\n" for _ in range(2000)]
    model = learnt_from("".join(lines))
    ids = [id_ for text in model.held_out for id_ in model.tokenizer.encode(text)]
    pieces = [model.tokenizer.pieces[id_].decode(errors="replace") for id_ in ids]
    assert sum("\ufffd" in piece for piece in pieces) < 0.03 * len(ids)


def test_a_few_quoted_characters_add_no_pieces():
    quoting = learnt_from(story(8000) + " ".join(HAN[:250])).tokenizer.pieces
    assert len(quoting) == 1024
