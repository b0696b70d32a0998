import shlex
import socket
from pathlib import Path

import pytest

import tokenwheel as tw

FILES = {
    "empty.txt": b"",
    "blank.txt": b" \n" * 999,
    "short.txt": b"Too short.",
    "picture.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "typo.toml": b"widht = 64",
    "range.toml": b"width = 50",
    "broken.toml": b"width 64",
    "other.json": b'{"rows": 1}',
}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train missing.txt", "missing.txt: no such file"),
        ("train empty.txt", "empty.txt: no text"),
        ("train blank.txt", "blank.txt: no text"),
        ("train short.txt", "short.txt: too short"),
        ("train picture.png", "picture.png: this is a binary file"),
        ("train --validation empty.txt", "empty.txt: there is no text"),
        ("train --out short.txt/model", "cannot be written"),
        ("train . --out .", "this is the corpus"),
        ("train 'Once upon\na time'", "text, not a path"),
        ("compare MODEL --report r.pdf", "a report is HTML"),
        ("train --config typo.toml", "typo.toml: 'widht' is not a setting. Did you mean width?"),
        ("train --config range.toml", "range.toml: width cannot be 50"),
        ("train --config broken.toml", "broken.toml: not valid TOML"),
        ("train --minutes 0", "minutes cannot be 0"),
        ("train --minutes nan", "minutes cannot be nan"),
        ("train --minutes 1 --steps 5", "only one"),
        ("train --resume", "nothing to resume"),
        ("train --device tpu", "device tpu"),
        ("train short.txt --encoding klingon", "--encoding klingon"),
        ("train --from MODEL --width 32", "width = 64"),
        ("train --tokenizer nothing", "--tokenizer: nothing"),
        ("generate runs/nothing", "runs/nothing: no such model folder"),
        ("generate nothing", "nothing: no such model folder"),
        ("generate short.txt", "this is a file"),
        ("generate MODEL --temperature -1", "temperature cannot be -1"),
        ("generate MODEL --temperature inf", "temperature cannot be inf"),
        ("generate MODEL --temperature nan", "temperature cannot be nan"),
        ("generate MODEL --temperature warm", "--temperature"),
        ("generate MODEL --top-k -1", "top_k cannot be -1"),
        ("generate MODEL --top-p 1.5", "top_p cannot be 1.5"),
        ("generate MODEL --greedy --temperature 1", "greedy"),
        ("generate MODEL --seed 4294967296", "seed cannot be"),
        ("generate MODEL --samples 0", "samples cannot be 0"),
        ("generate MODEL --stop ''", "stop string is empty"),
        ("generate MODEL --prompt-file missing.txt", "missing.txt: cannot be read"),
        ("generate MODEL --tempreture 1", "--temperature"),
        ("compare", "Name a MODEL"),
        ("compare MODEL --strategy temprature=1", "Did you mean temperature?"),
        ("compare MODEL --strategy top_p=0,9", "decimals with a point"),
        ("compare MODEL --strategy temperature=1:0:1", "FIRST:LAST:STEP"),
        ("compare MODEL --strategy temperature=0:1:1e-12", "limit of 200"),
        ("compare MODEL --prompts empty.txt", "empty.txt: there is no text"),
        ("compare MODEL --prompts short.txt --recommend", "human continuation"),
        ("compare MODEL --prompts short.txt --csv short.txt", "also reads"),
        ("compare MODEL --report short.txt/r.html", "cannot be written"),
        ("compare --from-json other.json", "not a saved comparison"),
        ("eval MODEL empty.txt", "empty.txt: there is no text"),
        ("calibrate MODEL --chat", "needs --quiz"),
        ("reinforce MODEL --sentence ' '", "empty"),
        ("wheel sat", "PIECE=SCORE"),
        ("wheel sat=nan", "sat: the score cannot be nan"),
        ("wheel a=1 a=2", "twice"),
        ("export nothing --gguf a.gguf", "nothing: not a folder"),
        ("frobnicate", "No such command"),
        ("sample MODEL", "Use `tokenwheel generate`"),
        ("generate", "Name a MODEL. Models here: storyteller."),
        ("generate storyteller 'The cat'", "tokenwheel generate storyteller --prompt "),
        ("generate MODEL --start=Once", "Give --prompt."),
        ("generate MODEL --do_sample", "Sampling is the default."),
        ("generate MODEL --without-heads 2.1 2.2", "no spaces: --without-heads 2.1,2.2"),
        ("reinforce --without_heads=1.1, 2.1,2.2 MODEL", "--without-heads 1.1,2.1,2.2"),
        ("generate MODEL --num_samples 3", "Give --samples."),
        ("generate --out_dir out", "the model's folder or name, with no flag"),
        ("train --max_iters 9", "Give --steps."),
        ("train --block_size=64", "Give --context."),
        ("train --n_embd 64", "Give --width."),
        ("train --n_head 4", "one head for each 32"),
        ("train --out_dir out", "Give --out."),
        ("train short.txt range.toml", "this is a recipe, not text to learn from. Give --config"),
        ("compare MODEL --greedy", "Give --strategy greedy."),
        ("compare MODEL --top_k 5", "Give --strategy top_k=5."),
        ("compare MODEL --temperature=0.7", "Give --strategy temperature=0.7."),
        ("compare MODEL 'The cat'", "give the text with --prompt"),
        ("compare MODEL MODEL", "named twice"),
        ("compare MODEL storyteller --recommend", "one model"),
        ("compare MODEL --prompt a --prompts short.txt", "only one"),
        ("compare MODEL --samples 0", "samples cannot be 0"),
        ("compare MODEL --unit letter", "Give word or token."),
    ],
)
def test_one_line_and_exit_2(cli, folder, command, words):
    for name, content in FILES.items():
        Path(name).write_bytes(content)
    outcome = cli(*(folder if word == "MODEL" else word for word in shlex.split(command)))
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert words in outcome.err
    assert {path.name: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == FILES


def test_a_busy_port(cli, folder):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        outcome = cli("serve", folder, "--port", busy.getsockname()[1])
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "--port" in outcome.err


def test_arguments_of_the_wrong_kind(model):
    with pytest.raises(tw.InputError, match="temperature=0"):
        tw.Sampling(greedy=True)
    with pytest.raises(tw.InputError, match="one string"):
        tw.generate(model, ["a", "b"])
    with pytest.raises(tw.InputError, match="cannot be a dict"):
        tw.generate(model, "a", {"top_k": 3})
