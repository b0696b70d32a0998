import random
import string

import hypothesis
import pytest
from hypothesis import strategies

from tokenwheel.corpus.editing import END
from tokenwheel.tokens import seen as module
from tokenwheel.tokens.seen import WORD, SeenText, remember


def letters(count, seed=0, alphabet=string.ascii_lowercase + " "):
    return "".join(random.Random(seed).choices(alphabet, k=count))


def remembered(text, block=1000):
    blocks = [text[start : start + block] for start in range(0, len(text), block)]
    return SeenText.from_bytes(remember(blocks, len(text.encode())).to_bytes())


CORPUS = letters(20_000)
SEEN = remembered(CORPUS)


@hypothesis.given(strategies.integers(0, 19_000), strategies.integers(55, 900))
def test_a_recited_passage_is_marked_to_within_a_stride(start, length):
    text = "0" * 70 + CORPUS[start : start + length] + "1" * 70
    ((first, last),) = SEEN.recited(text)
    assert abs(first - 70) <= 8 and abs(last - 70 - length) <= 8


def test_a_long_recital_is_one_span():
    ((first, last),) = SEEN.recited(CORPUS)
    assert first == 0 and last >= len(CORPUS) - 8


def test_fresh_text_and_short_phrases_are_not_marked():
    assert SEEN.recited(letters(200_000, seed=1)) == []
    assert SEEN.recited("#".join(CORPUS[start : start + 31] for start in range(0, 9000, 90))) == []
    assert SEEN.recited("") == []


def test_spans_count_characters_not_bytes():
    corpus = letters(3000, alphabet="天地人你我他山水火木")
    ((first, last),) = remembered(corpus).recited("é" * 40 + corpus[100:160] + "\ud800")
    assert 40 <= first <= 42 and 98 <= last <= 100


@pytest.mark.parametrize("most_windows", [10**6, 200])
def test_where_the_blocks_are_cut_changes_nothing(most_windows, monkeypatch):
    monkeypatch.setattr(module, "MAX_WINDOWS", most_windows)
    assert (remembered(CORPUS, 7).passages == remembered(CORPUS, 10**6).passages).all()


def test_a_large_corpus_stays_bounded_and_still_shows_long_passages(monkeypatch):
    for name in ("MAX_WINDOWS", "MAX_DOCUMENTS", "MAX_WORDS"):
        monkeypatch.setattr(module, name, 200)
    corpus = letters(20_000, alphabet=string.ascii_lowercase + " " + END)
    seen = remembered(corpus)
    assert len(seen.passages) < 400 and len(seen.documents) == len(seen.words) == 200
    assert all(gap in str(seen.gaps()) for gap in ("first 200 documents", "first 200 different"))
    assert seen.recited(corpus[5000 : 5000 + seen.shortest_passage + seen.stride])


def test_documents_count_whole_even_across_blocks():
    seen = remembered(f"emma{END}olivia\n{END}Zoë{END}", block=3).with_documents(["ava"])
    assert all(map(seen.is_document, ["emma", "olivia", " Zoë\n", "ava"]))
    assert not any(map(seen.is_document, ["emm", "Emma", "emma olivia", ""]))
    assert not seen.gaps()


def test_words_are_kept_without_case_numbers_or_whole_sentences():
    text = f"Don’t, said Größe{END}to हिन्दी: 555-0199 我爱你。"
    seen = remembered(text)
    assert seen.words == {"don't", "said", "grösse", "to", "हिन्दी", "我", "爱", "你"}
    assert all(map(seen.has_word, WORD.findall(text))) and not seen.has_word("sai")
