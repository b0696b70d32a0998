"""Tokens a second against transformers and llama.cpp, on the same weights."""

import json
import os
import shutil
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers

import tokenwheel as tw
from benchmarks.setting import COMMAND, THREADS, Figure, Setting, seconds, timed_command
from tokenwheel import backend
from tokenwheel.kernels.sampling import Draws, NativeSampler, SamplingParams

PROMPT, TOKENS, CONTEXT = "ROMEO:", 256, 512
SAMPLING = {"temperature": 0.8, "top_p": 0.9}
GPT2 = "openai-community/gpt2"


def _ours(model: Any, streams: int, tokens: int = TOKENS) -> float:
    made = []
    sampling = tw.Sampling(**SAMPLING)
    spent = seconds(
        lambda: made.extend(
            tw.generate(model, PROMPT, sampling, seed=1, samples=streams, max_new_tokens=tokens)
        )
    )
    return sum(len(sample.token_ids) for sample in made) / spent


def _transformers(network: Any, ids: list[int], streams: int, tokens: int = TOKENS) -> float:
    batch = torch.tensor([ids] * streams)
    options = {"do_sample": True, "top_k": 0, "min_new_tokens": tokens, "max_new_tokens": tokens}
    work = partial(
        network.generate, batch, attention_mask=torch.ones_like(batch), **options, **SAMPLING
    )
    return streams * tokens / seconds(work)


def _llama(gguf: Path, streams: int) -> float:
    """Its own benchmarks, which do not sample, at the better of its two kinds of attention."""
    shared = ["-m", gguf, "-t", THREADS]
    speeds = []
    for attention in ("on", "off"):
        if streams == 1:
            flags = ["-p", 0, "-n", TOKENS, "-o", "json", "-fa", attention]
            speeds.append(
                json.loads(timed_command(["llama-bench", *shared, *flags])[1])[0]["avg_ts"]
            )
        else:
            flags = [
                "-c",
                streams * CONTEXT,
                "-npp",
                3,
                "-ntg",
                TOKENS,
                "-npl",
                streams,
                "-fa",
                attention,
            ]
            printed = timed_command(
                ["llama-batched-bench", *shared, *flags, "--output-format", "jsonl"]
            )[1]
            speeds.append(
                json.loads(printed[printed.index("{") : printed.rindex("}") + 1])["speed_tg"]
            )
    return max(speeds)


def measure(setting: Setting) -> Iterator[Figure]:
    folder = Path(shutil.copytree(setting.model(), setting.out / "long", dirs_exist_ok=True))
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": CONTEXT}
    (folder / "config.json").write_text(json.dumps(config))
    ours = tw.load(folder)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder)
    without_kernels = mock.patch.dict(os.environ, TOKENWHEEL_KERNELS="0")
    plain = without_kernels(tw.load)(folder)
    timed_command([*COMMAND, "export", folder, "--gguf", folder / "model.gguf"])
    if not (has_llama := shutil.which("llama-bench")):
        print("llama.cpp is not on PATH, so it is left out.")
    for streams, targets in ((1, (5, 2)), (128, (4, 4))):
        contenders = {
            "ours": partial(_ours, ours, streams),
            "no kernels": partial(without_kernels(_ours), plain, streams),
            "transformers": partial(_transformers, theirs, ours.prompt_ids(PROMPT), streams),
        } | ({"llama.cpp": partial(_llama, folder / "model.gguf", streams)} if has_llama else {})
        speeds = setting.medians(**contenders)
        for peer, target in zip(list(speeds)[2:], targets, strict=False):
            yield Figure(
                f"{streams} at once: ours ÷ {peer}",
                speeds["ours"] / speeds[peer],
                target,
                details=speeds,
            )


def measure_pretrained(setting: Setting) -> Iterator[Figure]:
    ours = tw.load(GPT2)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    ids = ours.prompt_ids(PROMPT)
    for streams, target in ((1, 2), (16, 1)):
        speeds = setting.medians(
            ours=partial(_ours, ours, streams, 48),
            transformers=partial(_transformers, theirs, ids, streams, 48),
        )
        yield Figure(
            f"GPT-2, {streams} at once: ours ÷ transformers",
            speeds["ours"] / speeds["transformers"],
            target,
            details=speeds,
        )

    text = (setting.data / "wikitext2-test.txt").read_text("utf-8")[1000:2000]
    rows = ours.network.all_scores(np.array([ours.prompt_ids(text)[:128]]))[0][:, None]
    sampler = NativeSampler(backend.kernels())
    params = SamplingParams(**SAMPLING)
    uniforms = np.random.default_rng(0).random((1, 1, 2))
    processors = transformers.LogitsProcessorList(
        [
            transformers.TemperatureLogitsWarper(SAMPLING["temperature"]),
            transformers.TopPLogitsWarper(SAMPLING["top_p"]),
        ]
    )

    def their_wheel(scores: torch.Tensor) -> torch.Tensor:
        return processors(None, scores).softmax(-1)

    def our_spin(scores: np.ndarray) -> Draws:
        return sampler.sample(scores, params, uniforms)

    def milliseconds_each(spin: Callable[[np.ndarray], object]) -> float:
        return 1e3 * statistics.mean(seconds(partial(spin, row)) for row in rows)

    times = setting.medians(
        ours_ms=lambda: milliseconds_each(our_spin),
        transformers_ms=lambda: milliseconds_each(
            lambda row: their_wheel(torch.from_numpy(row)).multinomial(1)
        ),
    )
    yield Figure(
        "the wheel alone: transformers' time ÷ ours",
        times["transformers_ms"] / times["ours_ms"],
        5,
        details=times,
    )
    gaps = [
        np.abs(our_spin(row).probs - their_wheel(torch.from_numpy(row).double()).numpy()).max()
        for row in rows
    ]
    yield Figure(
        "wheels of 128 that differ from theirs in float64",
        sum(gap > 1e-9 for gap in gaps).item(),
        at_most=0,
    )
