"""Tokens a second against transformers and llama.cpp, on the same weights."""

import json
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import tokenwheel as tw
from benchmarks import llama_cpp
from benchmarks.setting import COMMAND, Figure, Setting, seconds, timed_command
from tokenwheel import backend
from tokenwheel.kernels.sampling import Draws, NativeSampler, SamplingParams

PROMPT, TOKENS, CONTEXT = "ROMEO:", 256, 512
SAMPLING = {"temperature": 0.8, "top_p": 0.9}
AGAINST_LOOPS = {"repetition_penalty": 1.2, "dry_multiplier": 0.8, "stop_on_loop": True}
GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
PRETRAINED_TOKENS = 48

Targets = dict[int, dict[str, float]]  # streams → peer → the least ratio


def _ours(model: Any, streams: int, tokens: int = TOKENS, **settings: Any) -> float:
    """It writes for half a second at least, since one short text is over too soon to time."""
    options = {"samples": streams, "max_new_tokens": tokens}
    options["stop_on_loop"] = settings.pop("stop_on_loop", False)
    sampling = tw.Sampling(**SAMPLING, **settings)
    written = 0
    started = time.perf_counter()
    while (spent := time.perf_counter() - started) < 0.5:
        made = tw.generate(model, PROMPT, sampling, seed=written, **options)
        written += sum(len(sample.token_ids) for sample in made)
    return written / spent


def _transformers(network: Any, ids: list[int], streams: int, tokens: int) -> float:
    batch = torch.tensor([ids] * streams)
    options = {"do_sample": True, "top_k": 0, "min_new_tokens": tokens, "max_new_tokens": tokens}
    work = partial(
        network.generate, batch, attention_mask=torch.ones_like(batch), **options, **SAMPLING
    )
    return streams * tokens / seconds(work)


def _against_peers(
    setting: Setting, name: str, model: str | Path, gguf: Path | None, tokens: int, targets: Targets
) -> Iterator[Figure]:
    ours = tw.load(model)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    llama = llama_cpp.peer(setting.llama, backend.kernels().variant) if gguf else None
    for streams, by_peer in targets.items():
        contenders = {"ours": partial(_ours, ours, streams, tokens)}
        if llama:
            contenders["llama.cpp"] = partial(llama.speed, gguf, streams, tokens)
        ids = ours.prompt_ids(PROMPT)
        contenders["transformers"] = partial(_transformers, theirs, ids, streams, tokens)
        speeds = setting.medians(**contenders)
        for peer in list(speeds)[1:]:
            details = {"ours": speeds["ours"], peer: speeds[peer]}
            if peer == "llama.cpp":
                details["built with"] = " ".join(llama.instructions)
            ratio = speeds["ours"] / speeds[peer]
            title = f"{name}, {streams} at once: ours ÷ {peer}"
            yield Figure(title, ratio, by_peer.get(peer), details=details)


def measure(setting: Setting) -> Iterator[Figure]:
    folder = Path(shutil.copytree(setting.model(), setting.out / "long", dirs_exist_ok=True))
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": CONTEXT}
    (folder / "config.json").write_text(json.dumps(config))
    gguf = folder / "model.gguf"
    timed_command([*COMMAND, "export", folder, "--gguf", gguf])
    targets = {1: {"llama.cpp": 2.5, "transformers": 5}, 128: {"llama.cpp": 4, "transformers": 4}}
    yield from _against_peers(setting, "the model", folder, gguf, TOKENS, targets)

    one_stream = partial(_ours, tw.load(folder), 1)
    watching = {name: partial(one_stream, **{name: value}) for name, value in AGAINST_LOOPS.items()}
    speeds = setting.medians(without=one_stream, **watching)
    for name in AGAINST_LOOPS:
        yield Figure(f"one stream with {name} ÷ without", speeds[name] / speeds["without"], 0.6)


def measure_pretrained(setting: Setting) -> Iterator[Figure]:
    gguf = setting.llama / "smollm2.gguf"
    targets = {1: {"llama.cpp": 1}, 16: {"llama.cpp": 1.2}}
    yield from _against_peers(setting, "SmolLM2", SMOLLM2, gguf, PRETRAINED_TOKENS, targets)
    targets = {1: {"transformers": 2}, 16: {"transformers": 1}}
    yield from _against_peers(setting, "GPT-2", GPT2, None, PRETRAINED_TOKENS, targets)


def measure_wheel(setting: Setting) -> Iterator[Figure]:
    """The wheel and its spin alone, over GPT-2's scores."""
    ours = tw.load(GPT2)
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
