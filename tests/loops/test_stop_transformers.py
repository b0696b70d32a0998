"""The example that stops transformers' `generate` with the detector."""

import runpy

import tokenwheel as tw
from support import ROOT
from tokenwheel.store.ready import folder_of


def test_it_prints_the_text_up_to_its_loop(capsys):
    example = runpy.run_path(str(ROOT / "examples" / "stop_transformers.py"))
    example["main"](str(folder_of("storyteller")), "The cat")
    (whole,) = tw.generate("storyteller", "The cat", tw.Sampling(temperature=0), max_new_tokens=250)
    loop = tw.LoopDetector().feed(whole.text)
    printed = capsys.readouterr()
    assert printed.out == f"The cat{whole.text[: loop.start]}\n"
    assert repr(loop.phrase) in printed.err
