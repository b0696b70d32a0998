"""Each rule against transformers, a worked example or a plain reference."""

import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers.generation import logits_process as theirs

import tokenwheel as tw
from support import Notices, reciting, table_model
from tokenwheel.decoding.chain import Chain, probs_without_text
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.texts import Start, Text

CAT = [3.0, 2.0, -1.0]


def wheel(scores, prompt=(), written=(), **named):
    model = table_model(["a"] * (len(scores) - 1), [[0]])
    text = Text(model, Start(prompt, 0, written))
    return Chain(tw.Sampling(**named), model).apply(np.array([scores], float), [text])[0][0]


def test_equals_transformers_on_random_cases():
    rng = np.random.default_rng(0)
    processors = {  # in transformers' order
        "repetition_penalty": (
            theirs.RepetitionPenaltyLogitsProcessor,
            lambda: rng.uniform(0.5, 2),
        ),
        "no_repeat_ngram_size": (
            theirs.NoRepeatNGramLogitsProcessor,
            lambda: int(rng.integers(1, 5)),
        ),
        "temperature": (theirs.TemperatureLogitsWarper, lambda: rng.uniform(0.1, 3)),
        "top_k": (theirs.TopKLogitsWarper, lambda: int(rng.integers(1, 80))),
        "top_p": (theirs.TopPLogitsWarper, rng.random),
        "min_p": (theirs.MinPLogitsWarper, lambda: rng.random() ** 3),
        "typical_p": (theirs.TypicalLogitsWarper, rng.random),
        "epsilon_cutoff": (theirs.EpsilonLogitsWarper, lambda: rng.random() ** 4),
        "eta_cutoff": (theirs.EtaLogitsWarper, lambda: rng.random() ** 4),
    }
    for _ in range(3000):
        scores = rng.normal(0, rng.uniform(0.3, 5), rng.integers(7, 200))
        history = rng.integers(5, size=rng.integers(1, 24)).tolist()
        named = {name: draw() for name, (_, draw) in processors.items() if rng.random() < 0.3}
        expected = torch.tensor(scores)[None]
        for name, value in named.items():
            expected = processors[name][0](value)(torch.tensor([history]), expected)
        cut = rng.integers(len(history) + 1)
        ours = wheel(scores, history[:cut], history[cut:], **named)
        np.testing.assert_allclose(ours, expected.softmax(-1)[0], rtol=1e-9, atol=1e-300)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(1, 4),
    vocabulary=st.sampled_from([1, 2, 7, 130, 1024, 50_257]),
    decimals=st.sampled_from([0, 1, 9]),  # rounding makes ties
    ruled_out=st.sampled_from([0, 0.5, 1]),
    named=st.fixed_dictionaries(
        {},
        optional={
            "temperature": st.sampled_from([0, 1e-300, 0.3, 0.8, 2, 1e30]),
            "top_k": st.sampled_from([1, 2, 40, 900, 10**30]),
            "top_p": st.sampled_from([0, 0.3, 0.5, 0.9, 0.999]),
            "min_p": st.sampled_from([0.001, 0.1, 1]),
        },
    ),
)
def test_the_fast_wheel_equals_the_plain_one(seed, rows, vocabulary, decimals, ruled_out, named):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (rows, vocabulary)).round(decimals)
    logits[:, 1:][rng.random((rows, vocabulary - 1)) < ruled_out] = -np.inf
    sampling = tw.Sampling(**named)
    expected, _ = probs_without_text(logits, sampling)
    ours = tw.distribution(torch.from_numpy(logits), sampling)
    np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-300)


@given(st.lists(st.sampled_from([-math.inf, -1, 0, 2]), max_size=9), st.integers(1, 12))
def test_top_k_keeps_the_lowest_ids_among_equals(scores, k):
    scores = [*scores, 0]
    first = sorted(range(len(scores)), key=lambda id_: (-scores[id_], id_))[:k]
    expected = [id_ in first and score > -math.inf for id_, score in enumerate(scores)]
    assert (wheel(scores, top_k=k) > 0).tolist() == expected


def test_openai_penalties_count_the_output_alone():
    shares = wheel([0] * 4, [0, 0], [1, 1, 1, 2], presence_penalty=0.5, frequency_penalty=0.25)
    assert np.log(shares / shares[0]) == pytest.approx([0, -1.25, -0.75, 0])


@pytest.mark.parametrize(("order", "kept"), [("transformers", 3), ("llama.cpp", 2), ("vllm", 3)])
def test_the_order_of_temperature_and_min_p(order, kept):
    assert np.count_nonzero(wheel(CAT, temperature=2, min_p=0.1, order=order)) == kept


def test_vllm_cuts_by_min_p_before_top_p():
    scores = np.log([0.5, 0.3, 0.1, 0.1])
    assert wheel(scores, top_p=0.6, min_p=0.3) == pytest.approx([0.625, 0.375, 0, 0])
    assert wheel(scores, top_p=0.6, min_p=0.3, order="vllm").tolist() == [1, 0, 0, 0]


def test_top_n_sigma_ignores_what_is_cut_already():
    assert np.count_nonzero(wheel([*CAT, -math.inf], top_n_sigma=1)) == 2  # the deviation is 1.70


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30), st.integers(1, 3))
def test_dry_equals_its_definition(ids, allowed):
    def longest_repeat(id_):
        ends = [at for at in range(len(ids)) if ids[at] == id_]
        matches = (n for at in ends for n in range(1, at + 1) if ids[at - n : at] == ids[-n:])
        return max(matches, default=0)

    lengths = np.array([longest_repeat(id_) for id_ in range(4)])
    penalties = np.where(lengths >= allowed, 0.8 * 1.1 ** (lengths - allowed), 0)
    shares = wheel([0] * 4, ids, dry_multiplier=0.8, dry_base=1.1, dry_allowed_length=allowed)
    assert np.log(shares[3] / shares) == pytest.approx(penalties)


@pytest.mark.filterwarnings("error")
def test_dry_survives_a_very_long_loop():
    extreme = {"dry_multiplier": 100, "dry_base": 10, "temperature": 1e-300, "typical_p": 0.9}
    assert wheel([9, 0], [0] * 5000, **extreme).tolist() == [0, 1]


PENALTIES = [
    {"repetition_penalty": 2},
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2},
    {"dry_multiplier": 5, "dry_allowed_length": 1},
]


@pytest.mark.parametrize("named", PENALTIES, ids=str)
def test_no_penalty_counts_a_special_token_of_the_prompt(named):
    model = table_model(["a", "b", "<turn>"], [[0]], special_tokens=("<turn>",))
    chain = Chain(tw.Sampling(**named), model)

    def lowered(prompt, written=()):
        text = Text(model, Start(prompt, 0, written))
        return np.flatnonzero(chain.logits(np.ones((1, 4)), [text]) < 1).tolist()

    assert not {2, 3} & set(lowered([0, 2, 0, 3, 0]))
    assert 1 in lowered([0, 1, 0])
    assert 2 in lowered([0], written=[2, 0])


def test_a_repeat_does_not_reach_through_the_prompts_special_tokens():
    assert wheel([0] * 4, [0, 1, 2, 0, 1], no_repeat_ngram_size=3)[2] == 0
    assert wheel([0] * 4, [0, 3, 1, 2, 0, 3, 1], no_repeat_ngram_size=3)[2] == 0.25


@pytest.mark.parametrize("named", [*PENALTIES, {"presence_penalty": 1}, {"frequency_penalty": 1}])
def test_penalties_read_the_last_4096_tokens(named):
    def share_of_b(tokens_back):
        return wheel([1] * 4, [2], [0, 1, *[2] * (tokens_back - 2), 0], **named)[1]

    unseen = wheel([1] * 4, [2], [0, *[2] * 5000, 0], **named)[1]
    assert share_of_b(4095) < unseen == share_of_b(4097)


def test_dry_cuts_greedys_repetition_to_under_a_third(model):
    specs = ["greedy", "greedy,dry_multiplier=0.8"]
    _, greedy, cured = tw.compare(model, strategy=specs, max_prompts=20, max_new_tokens=100).rows
    assert cured.rep_4 < greedy.rep_4 / 3


def test_xtc_tosses_its_own_coin_at_the_stated_rate():
    model = table_model("abc", [[*np.log([0.6, 0.35, 0.05]), -99]] * 4)
    sampling = tw.Sampling(xtc_probability=0.3)
    made = list(tw.stream(model, "a", sampling, seed=1, max_new_tokens=2000))
    assert np.mean([step.shares[0] == 0 for step in made]) == pytest.approx(0.3, abs=0.03)
    odds = tw.distribution(torch.tensor(made[0].scores), sampling)
    assert odds[:3].tolist() == pytest.approx([0.42, 0.5075, 0.0725])


def test_mirostat_holds_the_surprise_near_its_target(model):
    for tau in (2, 4):
        sampling = tw.Sampling(mirostat_tau=tau, min_new_tokens=600)
        made = tw.stream(model, "The", sampling, seed=1, max_new_tokens=600)
        bits = [-math.log2(step.shares[step.token_id]) for step in made]
        assert np.mean(bits) == pytest.approx(tau, abs=0.15)


@pytest.mark.parametrize(
    "named", [{"mirostat_tau": 3}, {"xtc_probability": 0.5}, {"dry_multiplier": 1, "top_k": 3}]
)
def test_a_rules_memory_belongs_to_one_sample_and_survives_a_pause(model, named):
    sampling = tw.Sampling(**named)
    for sample in tw.generate(model, "The", sampling, seed=1, samples=3, max_new_tokens=50):
        assert tw.generate(model, "The", sampling, seed=sample.seed, max_new_tokens=50) == [sample]
        start = Start(model.encode("The"), sample.seed, sample.token_ids[:30])
        assert [step.token_id for step in steps(model, [start], sampling, 20)] == sample.token_ids[
            30:
        ]


def test_a_bias_adds_and_minus_100_bans_at_any_temperature():
    assert wheel([0, 0], logit_bias={1: math.log(3)}) == pytest.approx([0.25, 0.75])
    for ban in (-100, -math.inf):
        assert wheel([0, 0], logit_bias={0: ban}, temperature=1e9).tolist() == [0, 1]
    with pytest.raises(tw.InputError, match="logit_bias has ruled out every piece"):
        wheel([0, 0], logit_bias={0: -100, 1: -100})


def test_a_bias_on_several_pieces_equals_transformers(model):
    word, notices = " antelope", Notices()
    ids = model.encode(word)
    sampling = tw.Sampling(logit_bias={word: -4})
    for prompt in ([9, *ids[:-1]], [9, 9]):
        step = next(tw.stream(model, prompt, sampling, progress=notices))
        processor = theirs.SequenceBiasLogitsProcessor([[ids, -4.0]])
        expected = processor(torch.tensor([prompt]), torch.tensor(step.scores)[None])
        np.testing.assert_allclose(step.shares, expected.softmax(-1)[0], atol=1e-6)
    assert "acts on the last" in notices.text
    (lifted,) = tw.generate(
        model, "The", tw.Sampling(logit_bias={word: 30}), seed=1, max_new_tokens=40
    )
    assert model.decode(ids[:2]) in lifted.text


def test_min_new_tokens_equals_transformers():
    for written in range(5):
        processor = theirs.MinNewTokensLengthLogitsProcessor(2, 3, eos_token_id=2)
        expected = processor(torch.zeros(1, 2 + written), torch.tensor([CAT])).softmax(-1)[0]
        assert wheel(CAT, [0, 0], [0] * written, min_new_tokens=3) == pytest.approx(expected)


def test_token_healing_writes_the_last_word_again():
    pieces = ["my", " lord", "!", " lo", "r", "ity", " lady"]
    table = np.zeros((8, 8))
    table[0, [6, 1]] = 9, 8
    table[[1, 4, 2, 5], [2, 5, 7, 7]] = 9
    model = table_model(pieces, table)
    (plain,) = tw.generate(model, "my lor", tw.Sampling(temperature=0))
    (healed,) = tw.generate(model, "my lor", tw.Sampling(temperature=0, token_healing=True))
    assert (plain.text, healed.text, healed.token_ids) == ("ity", "d!", [1, 2])


@pytest.mark.parametrize("prompt", ["The val", "The value ", "Th", "", "a\n", "The Größ"])
def test_healed_ids_spell_the_prompt_and_the_text(model, prompt):
    sampling = tw.Sampling(token_healing=True, top_k=5)
    for sample in tw.generate(model, prompt, sampling, seed=1, samples=5, max_new_tokens=12):
        spelled = model.decode(sample.token_ids)
        assert (prompt + sample.text).endswith(spelled) and spelled.endswith(sample.text)
        assert (spelled == sample.text) == (prompt == "")


@pytest.mark.parametrize(
    ("named", "words"),
    [
        ({"num_beams": 2, "top_p": 0.9}, "num_beams.*top_p"),
        ({"num_beams": 2, "temperature": 0.7}, "num_beams.*temperature"),
        ({"num_beams": 2, "mirostat_tau": 3}, "num_beams.*mirostat_tau"),
        ({"length_penalty": 2}, "length_penalty does nothing without num_beams"),
        ({"xtc_threshold": 0.2}, "xtc_threshold does nothing without xtc_probability"),
        ({"order": "mine"}, "order cannot be 'mine'"),
        ({"logit_bias": {"a": math.nan}}, "logit_bias cannot be"),
        ({"custom": "mine.py:f"}, "Give a function"),
    ],
)
def test_what_cannot_be_combined_is_refused_by_name(named, words):
    with pytest.raises(tw.InputError, match=words) as refusal:
        tw.Sampling(**named)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_the_length_cut_never_shows_half_a_character():
    model = reciting([b"a\xe4", b"\xbd", b"\xa0"])
    texts = [tw.generate(model, "", max_new_tokens=count)[0].text for count in (1, 2, 3)]
    assert texts == ["a", "a", "a你"]


def test_the_trace_names_what_lowered_a_piece_and_where_healing_stepped_back(cli, folder):
    flags = "--trace", "--max-new-tokens", 1
    shown = cli(
        "generate",
        folder,
        "--prompt",
        "The value of",
        "--greedy",
        "--logit-bias",
        " the=-9",
        *flags,
    )
    assert "by greedy, after -9.00 by logit_bias" in shown.out
    assert (
        'after "The"'
        in cli("generate", folder, "--prompt", "The val", "--token-healing", *flags).out
    )


def test_dry_counts_a_repeat_up_to_256_tokens():
    shares = wheel([0] * 3, [0] * 300, dry_multiplier=1, dry_base=1.01)
    assert np.log(shares[1] / shares[0]) == pytest.approx(1.01 ** (256 - 2))
