"""Results in a notebook, and the lab itself."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pandas
import pytest

import tokenwheel as tw
from support import ROOT, TINY, reciting

SCRIPT = "<script>alert(1)</script>"


def test_the_lab_runs_in_a_kernel_and_shows_progress_and_pictures():
    lab = nbformat.read(ROOT / "examples" / "lab.ipynb", as_version=4)
    (parameters,) = (cell for cell in lab.cells if cell.metadata.get("tags") == ["parameters"])
    parameters.source += "\nBUDGET = {'steps': 60}\nPROMPTS = 6"
    (exercise,) = (cell for cell in lab.cells if cell.metadata.get("tags") == ["exercise"])
    (solution,) = (cell for cell in lab.cells if cell.id == "solution")
    exercise.source = solution.source.split("```")[1].removeprefix("python")
    nbclient.NotebookClient(lab, timeout=300).execute()
    outputs = [output for cell in lab.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if output.output_type == "execute_result"]
    ours = [data for data in shown if 'class="tokenwheel' in data.get("text/html", "")]
    assert len(ours) == 10 and all(len(data["text/plain"]) < 400 for data in ours)
    assert any(output.output_type == "display_data" for output in outputs)  # the bar
    assert any("Model: " in output.get("text", "") for output in outputs)
    assert any("The same wheel!" in output.get("text", "") for output in outputs)
    assert Path("lab-report.html").exists()


def test_a_script_stays_silent(corpus):
    code = f"import IPython, tokenwheel as tw; tw.train({str(corpus)!r}, steps=3, **{TINY})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""


def test_text_stays_text_and_a_pickle_leaves_the_model_behind():
    model = reciting([SCRIPT, "$x$"])
    samples, step = tw.generate(model, seed=1), next(tw.stream(model, seed=1))
    for result in (samples, samples[0], step, tw.compare(texts=[SCRIPT])):
        assert "<script" not in result._repr_html_() and "&lt;script&gt;" in result._repr_html_()
    assert b"TableNetwork" not in pickle.dumps((samples, step))
    assert pickle.loads(pickle.dumps(samples)) == samples
    assert pickle.loads(pickle.dumps(step)).token_id == step.token_id


def test_the_curve_has_both_losses_in_one_unit(cli, corpus):
    flags = "--steps", 200, "--dropout", 0, "--split-pieces", 0, "--report", "r.html", "--json"
    last = cli("train", corpus, "--layers", 1, "--width", 32, "--seed", 1, *flags).json["curve"][-1]
    assert last["training_bits_per_byte"] == pytest.approx(last["bits_per_byte"], rel=0.35)
    assert "data:image/svg" in Path("r.html").read_text("utf-8")


def test_results_give_records_and_write_their_report(model):
    sizes = {"max_prompts": 60, "samples": 2, "max_new_tokens": 9}
    comparison = tw.compare(model, strategy="temperature=2", seed=1, **sizes)
    for result in (comparison, tw.reinforce(model, copies=2), tw.calibrate(model)):
        result.write_report("r.html")
        assert len(pandas.DataFrame(result.records())) > 1 and len(repr(result)) < 200
        assert Path("r.html").read_text("utf-8").startswith("<!doctype html>")
    comparison.write_report("r.html")
    page = Path("r.html").read_text("utf-8")
    assert "Prompt 60" in page and page.count("<h4>Sample 2</h4>") > 50
    assert json.loads(json.dumps(comparison.records()))[1]["rep_4"] == comparison.rows[1].rep_4
