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
    typed,
)
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.errors import InputError, UnfinishedError

if TYPE_CHECKING:
    from tokenwheel.api.generation import Request
    from tokenwheel.decoding.step import Step
    from tokenwheel.decoding.texts import Start
    from tokenwheel.protocol import Model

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
    end_at_sentence: Annotated[
        bool, option("Stop after the first sentence.", None, "--end-at-sentence")
    ] = False,
    stop_on_loop: Annotated[
        bool, option("Stop a text that is stuck in a loop.", None, "--stop-on-loop")
    ] = False,
    only_new: Annotated[
        bool, option("No empty, repeated or copied samples.", None, "--only-new")
    ] = False,
    plain: Annotated[bool, option("Print only the texts.", None, "--plain")] = False,
    trace: Annotated[bool, option("Show the wheel at each step.", None, "--trace")] = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Continue a prompt, greedily or by sampling."""
    from tokenwheel.api import generation, loading
    from tokenwheel.decoding.rules.specs import flags_of
    from tokenwheel.decoding.seeds import seed_or_drawn
    from tokenwheel.views import samples as views
    from tokenwheel.views.meter import Meter

    sampling = sampling_from(greedy, settings)
    if plain and (trace or as_json):
        raise InputError(
            "--plain prints only the texts, so it goes with neither --trace nor --json."
        )
    text = _prompt(prompt, prompt_file, encoding)
    stops = generation.stops_of([typed(each) for each in stop or ()], end_at_sentence, stop_on_loop)
    system = system and typed(system)
    seed = seed_or_drawn(seed)
    meter = Meter()
    loaded = loading.load(model, device=device)
    request = generation.Request.of(
        loaded, text, sampling, max_new_tokens, stops, chat, system, meter
    )
    starts = request.starts(seed, 1 if only_new else samples)
    meter.notice(f"Settings: {shell_line(flags_of(sampling))} --seed {seed} (all others are off)")
    gave_up = None
    if only_new:
        starts, gave_up = _new_starts(request, seed, samples)

    steps = request.steps(starts, explain=trace) if starts else iter(())
    traces: dict[int, list[dict[str, Any]]] = {}
    shown = "" if chat or system else text
    if trace:
        steps = (
            _recorded(steps, loaded, traces)
            if as_json
            else views.traced(steps, loaded, request.ids_read(), samples)
        )
    elif not as_json:
        steps = views.streamed(steps, loaded, shown, samples, plain)
    started = time.perf_counter()
    results = request.gather(steps)
    speed = sum(len(sample.token_ids) for sample in results) / (time.perf_counter() - started)
    if as_json:
        listed = [vars(s) | ({"trace": traces[n]} if trace else {}) for n, s in enumerate(results)]
        print_json(
            {"settings": sampling.model_dump(), "tokens_per_second": speed, "samples": listed}
        )
    for notice in views.notices(results, sampling.token_healing):
        meter.notice(notice)
    if gave_up:
        raise gave_up


def _prompt(prompt: str | None, prompt_file: str | None, encoding: str) -> str:
    from tokenwheel.corpus.files import read_text

    if prompt is not None and prompt_file is not None:
        raise InputError("--prompt and --prompt-file both give the prompt. Give only one.")
    if prompt_file:
        return read_text(prompt_file, encoding, MAX_PROMPT_CHARACTERS)
    return typed(prompt or "")


def _new_starts(
    request: "Request", seed: int, samples: int
) -> tuple[list["Start"], UnfinishedError | None]:
    """The seeds of the new samples, which every view can then show as it shows any others."""
    gave_up = None
    try:
        found = request.new_samples(seed, samples)
    except UnfinishedError as error:
        gave_up = error
        found = error.saved
    return [request.start_of(sample, seed) for sample in found], gave_up


def _recorded(
    steps: Iterator["Step"], model: "Model", traces: dict[int, list[dict[str, Any]]]
) -> Iterator["Step"]:
    from tokenwheel.probes.segments import describe_step

    for step in steps:
        view = describe_step(model, step).model_dump()
        traces.setdefault(step.sample, []).append(view | {"chosen": step.token_id})
        yield step
