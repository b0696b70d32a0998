import codecs

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenwheel as tw
from support import Notices, reciting, table_model
from tokenwheel.decoding.samples import batch_size, gather, steps
from tokenwheel.decoding.text.stream import TextStream
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import window_start

GREEDY = tw.Sampling(temperature=0)


def test_ends_at_end_of_text_which_is_left_out():
    (sample,) = tw.generate(reciting(["a", "b", "c"]), "a", GREEDY)
    assert (sample.text, sample.token_ids, sample.finish_reason) == ("bc", [1, 2], "stop")


def test_the_empty_prompt_starts_a_document():
    (sample,) = tw.generate(reciting(["a", "b", "c"]), "", GREEDY, max_new_tokens=2)
    assert (sample.text, sample.finish_reason) == ("ab", "length")


def test_a_stop_string_is_found_across_pieces_and_never_shown():
    shown = list(tw.stream(reciting(["one ", "tw", "o th", "ree"]), "", GREEDY, stop="wo t"))
    assert [step.text for step in shown] == ["one ", "t", ""]
    assert shown[-1].finish_reason == "stop"


def test_what_was_held_back_comes_out_at_the_end():
    (sample,) = tw.generate(reciting(["x", "EN", "D"]), "", GREEDY, stop="END", max_new_tokens=2)
    assert sample.text == "xEN"


def test_a_character_split_over_pieces_arrives_whole():
    shown = tw.stream(reciting([b"a\xf0\x9f", b"\x8e", b"\xa1!"]), "", GREEDY)
    assert [step.text for step in shown] == ["a", "", "🎡!", ""]


@given(
    st.lists(st.sampled_from([b"a", b"b", b"ab", b"\xc3", b"\xa9", b"ba\xc3"]), min_size=1),
    st.lists(st.text("abé", min_size=1, max_size=4), max_size=3),
)
def test_streamed_text_equals_the_whole_text_cut_at_the_first_stop(pieces, stops):
    whole, stream, shown = (
        codecs.getincrementaldecoder("utf-8")("replace").decode(b"".join(pieces)),
        TextStream(stops),
        "",
    )
    for number, piece in enumerate(pieces, 1):
        shown += stream.push(piece, last=number == len(pieces))
        if stream.stopped:
            break
    for end in range(len(whole) + 1):
        if found := [stop for stop in stops if whole[:end].endswith(stop)]:
            whole = whole[: end - max(map(len, found))]
            break
    assert shown == whole


def test_ids_without_a_piece_are_never_on_the_wheel():
    model = table_model(["a", "", "b"], [[0, 90, 0, -90, 90, 90]] * 6)
    assert set(tw.generate(model, "a", seed=1, max_new_tokens=50)[0].token_ids) == {0, 2}


def test_nan_scores_stop_generation():
    with pytest.raises(tw.InputError, match="NaN"):
        tw.generate(table_model(["a"], [[0, np.nan]] * 2), "a")


@pytest.mark.parametrize("context", [4, 7, 16])
@pytest.mark.parametrize("prompt", [1, 4, 30])
def test_a_full_context_keeps_its_last_half(context, prompt):
    window = list(range(prompt))[-context:]
    for length in range(prompt, 80):
        assert window_start(prompt, length, context) == window[0]
        window.append(length)
        if len(window) > context:
            window = window[-(context // 2) :]


def test_each_sample_can_be_made_again_from_its_seed(model):
    sampling = tw.Sampling(top_p=0.9, repetition_penalty=1.1)
    batch = tw.generate(model, "The", sampling, seed=7, samples=4, max_new_tokens=300)
    assert batch[0].seed == 7
    assert len({sample.text for sample in batch}) == 4
    for sample in batch:
        assert tw.generate(model, "The", sampling, seed=sample.seed, max_new_tokens=300) == [sample]


def test_going_on_from_written_ids_gives_the_same_text(model):
    sampling, prompt = tw.Sampling(frequency_penalty=0.3), model.prompt_ids("The value")
    whole = [step.token_id for step in steps(model, [Start(prompt, 3)], sampling, 150)]
    rest = [step.token_id for step in steps(model, [Start(prompt, 3, whole[:90])], sampling, 60)]
    assert rest == whole[90:]


def test_the_memory_bound_changes_the_batches_but_not_the_text(model):
    starts = [Start([5, 6], seed) for seed in range(7)]
    assert batch_size(model, 22, 3e-4) == 3
    small, large = (
        gather(model, steps(model, starts, tw.Sampling(), 20, (), gb)) for gb in (3e-4, 2)
    )
    assert small == large


def test_notices_for_a_trailing_space_and_a_long_prompt(model):
    notices = Notices()
    tw.generate(model, "word " * 99, max_new_tokens=1, progress=notices)
    assert "ends in a space" in notices.text
    assert "reads the last 64" in notices.text
