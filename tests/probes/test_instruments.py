"""calibrate, reinforce, and the descriptions of a wheel."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torchmetrics.functional.classification import multiclass_calibration_error

import tokenwheel as tw
from support import ROOT, ListTokenizer, TableNetwork, table_model
from tokenwheel.probes import calibration, segments
from tokenwheel.probes.next_words import WordFinder
from tokenwheel.probes.quiz import read_quiz
from tokenwheel.progress import SILENT
from tokenwheel.protocol import Model
from tokenwheel.views import findings


def calibrated_cases(count):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 1.5, (count, 4))
    return scores, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def test_scores_made_too_sharp_give_back_the_factor():
    scores, answers = calibrated_cases(20_000)
    honest, sharp = (
        calibration.calibrate(scores, answers),
        calibration.calibrate(2.5 * scores, answers),
    )
    assert sharp.fitted_temperature == pytest.approx(2.5, rel=0.03)
    assert sharp.ece_after < 0.02 < 0.15 < sharp.ece_before
    assert sharp.accuracy == honest.accuracy
    assert findings.calibration_finding(sharp).startswith("Too sure")
    assert findings.calibration_finding(honest).startswith("These cases cannot show")


def test_ece_equals_torchmetrics():
    scores, answers = calibrated_cases(3000)
    ours = calibration.ece(
        calibration.reliability(calibration.confidence(scores, 0.5), scores.argmax(1) == answers)
    )
    theirs = multiclass_calibration_error(
        torch.tensor(2 * scores).softmax(1), torch.tensor(answers), 4, n_bins=15
    )
    assert ours == pytest.approx(float(theirs), abs=1e-5)


def test_few_cases_look_miscalibrated_by_chance():
    few, many = (calibration.calibrate(*calibrated_cases(2 * count)) for count in (50, 5000))
    assert few.ece_perfect == pytest.approx(0.15, abs=0.03)
    assert many.ece_perfect == pytest.approx(0.02, abs=0.007)


def test_a_quiz_is_the_same_as_csv_and_jsonl_and_scores_the_letters():
    Path("q.csv").write_text("My quiz\n\nQuestion;A;B;C;D;Answer\n" + "Two?;1;2;None;007;b\n" * 8)
    record = {"question": "Two?", "choices": [1, 2, "None", "007"], "answer": "B"}
    Path("q.jsonl").write_text((json.dumps(record) + "\n") * 8)
    assert read_quiz("q.csv", "utf-8") == read_quiz("q.jsonl", "utf-8")
    pieces = [bytes([byte]) for byte in range(128)]
    table = np.zeros((129, 129))
    table[ord(" "), ord("B")] = np.log(7)  # against 1 each for A, C and D
    result = tw.calibrate(table_model(pieces, table), quiz="q.csv")
    assert (result.accuracy, result.confidence_before) == (1, pytest.approx(0.7))
    Path("q.csv").write_text("question,A,B,C,D,answer\nTwo?,1,2,3,4,B\nTwo?,1,2,3,4,2\n")
    with pytest.raises(tw.InputError, match="line 3: the answer is '2'"):
        read_quiz("q.csv", "utf-8")


def test_a_model_is_not_counted_wrong_for_expecting_an_end_that_is_never_tested():
    """After "a", 3 documents in 4 end and the others go on with "b". The model knows just that."""
    table = np.full((3, 3), -50.0)
    table[2, 0] = table[1, 2] = 0
    table[0, 1:] = np.log([0.25, 0.75])
    model = table_model([b"a", b"b"], table)
    cases = calibration.next_piece_cases(model, ["a", "a", "a", "ab"] * 20, SILENT)
    result = calibration.calibrate(*cases)
    assert (result.accuracy, result.confidence_before) == (1, pytest.approx(1))


def test_our_quiz_has_no_favourite_letter_or_repeated_question():
    questions = read_quiz(ROOT / "data" / "quiz.csv", "utf-8")
    assert len({question.text.split("\n")[0] for question in questions}) == len(questions) >= 300
    assert np.ptp(np.bincount([question.answer for question in questions])) <= 1


class Copying(TableNetwork):
    """Favours whatever has followed the last id before."""

    def all_scores(self, ids):
        scores = self.table[ids]
        for at, id_ in enumerate(ids[0]):
            for earlier in np.flatnonzero(ids[0, :at] == id_):
                scores[0, at, ids[0, earlier + 1]] += 3
        return scores


@pytest.mark.parametrize("network", [Copying, TableNetwork])
def test_reinforce_tells_a_model_that_copies_from_one_that_does_not(network):
    pieces = ["a", *(f" w{n}" + "." * (n % 5 == 4) for n in range(60))]
    model = Model(
        "fake", network(np.zeros((62, 62)), 99), ListTokenizer(pieces), ["".join(pieces[1:])]
    )
    result = tw.reinforce(model, copies=3)
    assert [copy.probability for copy in result.control] == pytest.approx([1 / 62] * 3)
    if network is TableNetwork:
        assert result.copies == result.control
        assert "likelier" not in findings.reinforcement_finding(result)
    else:
        # The first piece follows the sentence's last one only from the second copy on.
        once, twice = (np.exp(gain) / (np.exp(gain) + 61) for gain in (3, 6))
        assert [c.first_probability for c in result.copies] == pytest.approx([1 / 62, 1 / 62, once])
        assert result.copies[2].probability == pytest.approx((once + 4 * twice) / 5)
        assert [copy.whole_rate for copy in result.copies] == [0, 0, 1]
        assert "100% of the sentences in full at copy 3." in findings.reinforcement_finding(result)


def test_next_words_are_whole_and_their_shares_multiply():
    pieces = ["x", " ca", "t", "r", " dog", " a", "."]
    table = np.full((8, 8), 1e-9)
    table[0, [1, 4, 5]] = 0.7, 0.2, 0.1
    table[1, [2, 3]] = 0.75, 0.25
    table[2:6, 6] = 1
    model = table_model(pieces, np.log(table))
    words = WordFinder(model).likeliest([0])
    assert [(w.word, w.ids) for w in words] == [("cat", [1, 2]), ("dog", [4]), ("car", [1, 3])]
    assert [word.share for word in words] == pytest.approx([0.525, 0.2, 0.175])
    assert [word.word for word in WordFinder(model).likeliest([0, 1])][:2] == ["cat", "car"]


def test_a_far_less_likely_completion_is_not_offered_but_such_a_new_word_is():
    pieces = ["a", " little", "e", " girl", " boy", "."]
    table = np.full((7, 7), 1e-9)
    table[0, 1] = 1
    table[1, [2, 3, 4]] = 0.005, 0.994, 0.001
    table[2:5, 5] = 1
    words = WordFinder(table_model(pieces, np.log(table))).likeliest([0, 1])
    assert [word.word for word in words] == ["girl", "boy"]


def test_a_fragment_is_finished_by_the_word_that_was_likeliest_before_it():
    pieces = ["my", " l", "o", "r", " lord", "y", " lo", "re", " dog", "."]
    table = np.full((11, 11), 1e-9)
    table[0, [4, 1, 6, 8]] = 0.3, 0.05, 0.15, 0.5
    table[[1, 2, 3, 6], [2, 3, 5, 7]] = 1  # " l" "o" "r" "y", and " lo" "re"
    table[[4, 5, 7], 9] = 1
    words = WordFinder(table_model(pieces, np.log(table))).likeliest([0, 1, 2, 3])
    assert [(w.word, w.back, w.ids) for w in words] == [
        ("lord", 3, [4]),
        ("lore", 3, [6, 7]),
        ("lory", 0, [5]),
    ]
    # Of the half of all texts that go on with " lor":
    assert [word.share for word in words] == pytest.approx([0.6, 0.3, 0.1])


def test_the_tail_and_the_cut_add_up_and_the_pointer_is_on_the_drawn_piece():
    scores = np.log([0.1, 0.4, 0.05, 0.3, 0.15])
    shares = tw.distribution(torch.tensor(scores), tw.Sampling(top_k=4)).numpy()
    view = segments.describe(scores, shares, str, top=2)
    assert [segment.id for segment in view.segments] == [1, 3]
    assert (view.tail.count, view.tail.plain_share) == (2, pytest.approx(0.25))
    assert (view.cut.count, view.cut.plain_share) == (1, pytest.approx(0.05))
    all_listed = segments.describe(scores, shares, str, top=5)
    assert (all_listed.cut.count, all_listed.cut.plain_share) == (0, 0)
    places = [segments.pointer_for(view, shares, id_, 0.5) for id_ in (1, 3, 0, 4)]
    assert places == pytest.approx(np.array([0.2, 0.55, 0.75, 0.875]) / 0.95)


def test_calibrates_seed_divides_the_cases(cli, folder):
    default, same, other = (
        cli("calibrate", folder, "--json", *seed).json["bins_before"]
        for seed in ([], ["--seed", 0], ["--seed", 1])
    )
    assert default == same != other


def test_calibrate_takes_the_flag_that_its_error_names(cli, folder):
    text = "The value of a name is an object, and each object has a type. " * 3
    Path("a.txt").write_text(text + "\n")
    Path("a.jsonl").write_text(json.dumps({"title": "Some words", "body": text + "\n"}))
    assert "--text-column" in cli("calibrate", folder, "--text", "a.jsonl").err
    chosen = cli("calibrate", folder, "--text", "a.jsonl", "--text-column", "body", "--json").json
    plain = cli("calibrate", folder, "--text", "a.txt", "--json").json
    assert chosen["bins_before"] == plain["bins_before"]
    assert "Give --text" in cli("calibrate", folder, "--lines").err
