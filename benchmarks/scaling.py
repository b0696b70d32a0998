"""Measures how time and memory change when the work grows tenfold or more."""

import json
import random
from collections.abc import Iterator
from functools import partial

import tokenwheel as tw
from benchmarks.setting import Figure, Setting, seconds, time_and_memory

FLAT = 1.25  # past the context, half of each window is read again: a constant extra cost
MEGABYTES = 100, 1000


def measure(setting: Setting) -> Iterator[Figure]:
    folder = setting.model()
    model = tw.load(folder)
    sampling = tw.Sampling(temperature=0.8, top_p=0.9)

    def microseconds(tokens: int) -> float:
        return (
            1e6
            * seconds(lambda: tw.generate(model, "ROMEO:", sampling, seed=1, max_new_tokens=tokens))
            / tokens
        )

    times = setting.medians(
        **{str(tokens): partial(microseconds, tokens) for tokens in (256, 2560, 25_600)}
    )
    yield Figure(
        "time a token: 25,600 ÷ 256", times["25600"] / times["256"], at_most=FLAT, details=times
    )
    peaks = {
        str(n): time_and_memory("generate", folder, "--seed", 1, "--max-new-tokens", n)[1]
        for n in (256, 25_600)
    }
    yield Figure(
        "peak memory: 25,600 ÷ 256", peaks["25600"] / peaks["256"], at_most=FLAT, details=peaks
    )

    words = (setting.data / "tinyshakespeare.txt").read_text().split(" ")
    files = {count: setting.out / f"prompts-{count}.jsonl" for count in (100, 1000)}
    for count, path in files.items():
        stretches = (words[160 * n : 160 * (n + 1)] for n in range(count))
        records = (
            {"prompt": " ".join(s[:10]), "continuation": " " + " ".join(s[10:])} for s in stretches
        )
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    options = {"strategy": ["greedy", "top_p=0.9"], "max_new_tokens": 64, "seed": 1}
    times = setting.medians(
        **{
            str(n): partial(seconds, partial(tw.compare, model, prompts=path, **options))
            for n, path in files.items()
        }
    )
    yield Figure(
        "compare's time: 1,000 ÷ 100 prompts",
        times["1000"] / times["100"],
        at_most=11,
        details=times,
    )
    flags = "--strategy", "top_p=0.9", "--max-new-tokens", 64
    peaks = {
        str(n): time_and_memory("compare", folder, "--prompts", path, *flags)[1]
        for n, path in files.items()
    }
    yield Figure(
        "its peak memory: 1,000 ÷ 100 prompts", peaks["1000"] / peaks["100"], details=peaks
    )


def measure_preparation(setting: Setting) -> Iterator[Figure]:
    """Measures the time and memory of a one-step run on corpora of 100 MB and 1 GB."""
    lines = [
        line
        for path in sorted(setting.data.glob("*.txt"))
        for line in path.read_bytes().splitlines(True)
    ]
    corpus = setting.out / "large.txt"
    rng = random.Random(0)
    results = {}
    for megabytes in MEGABYTES:
        with open(corpus, "wb") as file:
            while file.tell() < megabytes * 1e6:
                file.writelines(rng.choices(lines, k=1000))
        with setting.cold_cache() as environment:
            arguments = "train", corpus, "--steps", 1, "--out", setting.out / "large", "--overwrite"
            results[megabytes] = wall, peak = time_and_memory(*arguments, environment=environment)
        corpus.unlink()
        yield Figure(
            f"{megabytes:,} MB: peak memory, MB", peak, at_most=1500, details={"seconds": wall}
        )
    yield Figure(
        "time: 1 GB ÷ 100 MB", results[MEGABYTES[1]][0] / results[MEGABYTES[0]][0], at_most=11
    )
