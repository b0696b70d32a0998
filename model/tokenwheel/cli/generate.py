import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from tokenwheel.cli.options import (
    Device,
    Encoding,
    Greedy,
    Json,
    MinP,
    ModelName,
    Seed,
    Temperature,
    TopK,
    TopP,
    option,
    print_json,
    sampling_from,
    typed,
)
from tokenwheel.errors import InputError

if TYPE_CHECKING:
    from tokenwheel.decoding.loop import Step
    from tokenwheel.language_model import Model

MAX_PROMPT_CHARACTERS = 10_000_000


def generate(
    model: ModelName,
    prompt: Annotated[
        str | None, option(r"The text to continue; \n is a line end.", "TEXT")
    ] = None,
    prompt_file: Annotated[
        str | None, option("The same from a file or -, as it is.", "FILE")
    ] = None,
    greedy: Greedy = False,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    min_p: MinP = None,
    repetition_penalty: Annotated[
        float | None, option("Above 1, lowers pieces already seen.", "X")
    ] = None,
    no_repeat_ngram_size: Annotated[
        int | None, option("Never repeat N tokens running.", "N")
    ] = None,
    presence_penalty: Annotated[
        float | None, option("Take X off pieces already written.", "X")
    ] = None,
    frequency_penalty: Annotated[float | None, option("The same, once for each use.", "X")] = None,
    seed: Seed = None,
    samples: Annotated[int, option("How many continuations. Default: 1.", "N")] = 1,
    max_new_tokens: Annotated[int, option("Their length. Default: 256.", "N")] = 256,
    stop: Annotated[
        list[str] | None, option("End before this text; may be repeated.", "TEXT")
    ] = None,
    trace: Annotated[bool, option("Show the wheel at each step.", None, "--trace")] = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Continue a prompt, greedily or by sampling."""
    from tokenwheel.api import generation, loading
    from tokenwheel.decoding.samples import gather
    from tokenwheel.decoding.seeds import seed_or_drawn
    from tokenwheel.text.files import read_text
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.samples import streamed, traced

    sampling = sampling_from(
        greedy,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        min_p=min_p,
        repetition_penalty=repetition_penalty,
        no_repeat_ngram_size=no_repeat_ngram_size,
        presence_penalty=presence_penalty,
        frequency_penalty=frequency_penalty,
    )
    if prompt is not None and prompt_file is not None:
        raise InputError("--prompt and --prompt-file both give the prompt. Give only one.")
    text = (
        read_text(prompt_file, encoding, MAX_PROMPT_CHARACTERS)
        if prompt_file
        else typed(prompt or "")
    )
    seed, meter, loaded = seed_or_drawn(seed), Meter(), loading.load(model, device=device)
    steps = generation.stream(
        loaded,
        text,
        sampling,
        seed=seed,
        samples=samples,
        max_new_tokens=max_new_tokens,
        stop=[typed(each) for each in stop or ()],
        progress=meter,
    )
    meter.notice(f"Settings: {sampling.flags()} --seed {seed} (all others are off)")
    traces: dict[int, list[dict[str, Any]]] = {}
    if as_json:
        steps = _recorded(steps, loaded, traces) if trace else steps
    else:
        steps = traced(steps, loaded, text, samples) if trace else streamed(steps, text, samples)
    started = time.perf_counter()
    results = gather(loaded, steps)
    speed = sum(len(sample.token_ids) for sample in results) / (time.perf_counter() - started)
    if as_json:
        listed = [vars(s) | ({"trace": traces[n]} if trace else {}) for n, s in enumerate(results)]
        print_json(
            {"settings": sampling.model_dump(), "tokens_per_second": speed, "samples": listed}
        )


def _recorded(
    steps: Iterator["Step"], model: "Model", traces: dict[int, list[dict[str, Any]]]
) -> Iterator["Step"]:
    from tokenwheel.analysis.segments import describe_step

    for step in steps:
        view = describe_step(model, step).model_dump()
        traces.setdefault(step.sample, []).append(view | {"chosen": step.token_id})
        yield step
