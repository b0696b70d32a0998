import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import (
    Chat,
    Device,
    Encoding,
    Greedy,
    Json,
    ModelName,
    Seed,
    Stop,
    System,
    option,
    print_json,
    sampling_from,
    shell_line,
    typed,
)
from tokenwheel.decoding.rules import Sampling
from tokenwheel.errors import InputError

if TYPE_CHECKING:
    from tokenwheel.decoding.step import Step
    from tokenwheel.language_model import Model

MAX_PROMPT_CHARACTERS = 10_000_000


@with_flags(Sampling)
def generate(
    model: ModelName,
    greedy: Greedy = False,
    prompt: Annotated[
        str | None, option(r"The text to continue; \n is a line end.", "TEXT")
    ] = None,
    prompt_file: Annotated[
        str | None, option("The same from a file or -, as it is.", "FILE")
    ] = None,
    seed: Seed = None,
    samples: Annotated[int, option("How many continuations. Default: 1.", "N")] = 1,
    max_new_tokens: Annotated[int, option("Their length. Default: 256.", "N")] = 256,
    stop: Stop = None,
    chat: Chat = False,
    system: System = None,
    trace: Annotated[bool, option("Show the wheel at each step.", None, "--trace")] = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Continue a prompt, greedily or by sampling."""
    from tokenwheel.api import generation, loading
    from tokenwheel.decoding.samples import gather
    from tokenwheel.decoding.seeds import seed_or_drawn
    from tokenwheel.decoding.specs import flags_of
    from tokenwheel.text.files import read_text
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.samples import streamed, traced

    sampling = sampling_from(greedy, settings)
    if prompt is not None and prompt_file is not None:
        raise InputError("--prompt and --prompt-file both give the prompt. Give only one.")
    if prompt_file:
        text = read_text(prompt_file, encoding, MAX_PROMPT_CHARACTERS)
    else:
        text = typed(prompt or "")
    seed = seed_or_drawn(seed)
    meter = Meter()
    loaded = loading.load(model, device=device)
    steps = generation.stream(
        loaded,
        text,
        sampling,
        seed=seed,
        samples=samples,
        max_new_tokens=max_new_tokens,
        stop=[typed(each) for each in stop or ()],
        chat=chat,
        system=system and typed(system),
        progress=meter,
        _explain=trace,
    )
    meter.notice(f"Settings: {shell_line(flags_of(sampling))} --seed {seed} (all others are off)")
    traces: dict[int, list[dict[str, Any]]] = {}
    if not as_json:
        shown = text + "\n" if chat or system else text
        steps = traced(steps, loaded, shown, samples) if trace else streamed(steps, shown, samples)
    elif trace:
        steps = _recorded(steps, loaded, traces)
    started = time.perf_counter()
    results = gather(loaded, steps)
    speed = sum(len(sample.token_ids) for sample in results) / (time.perf_counter() - started)
    if empty := sum(not sample.text.strip() for sample in results):
        meter.notice(
            f"Empty samples: {empty} of {samples}." if samples > 1 else "The text is empty."
        )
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
