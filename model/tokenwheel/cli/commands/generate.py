import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from tokenwheel.cli import options
from tokenwheel.cli.flags import with_flags
from tokenwheel.cli.options import option, print_json, sampling_from, typed, typed_or_read
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import flags_of, shell_line
from tokenwheel.errors import InputError, UnfinishedError
from tokenwheel.settings import STOP_FLAG

if TYPE_CHECKING:
    from tokenwheel.api.generation import Request
    from tokenwheel.decoding.step import Step
    from tokenwheel.decoding.texts import Start
    from tokenwheel.protocol import Model


@with_flags(Sampling)
def generate(
    names: Annotated[list[str] | None, Argument(metavar="MODEL", help=options.MODEL_HELP)] = None,
    greedy: options.Greedy = False,
    prompt: options.Prompt = None,
    prompt_file: options.PromptFile = None,
    seed: options.Seed = None,
    samples: Annotated[int, option("Write N texts. Default: 1.", "N")] = 1,
    max_new_tokens: options.MaxNewTokens = 256,
    stop: Annotated[list[str] | None, option(STOP_FLAG.help, STOP_FLAG.metavar)] = None,
    chat: options.Chat = False,
    system: options.System = None,
    end_at_sentence: Annotated[
        bool, option("End each text after its first sentence.", None, "--end-at-sentence")
    ] = False,
    stop_on_loop: Annotated[
        bool,
        option("End a text as soon as it is found to be stuck in a loop.", None, "--stop-on-loop"),
    ] = False,
    only_new: Annotated[
        bool,
        option(
            "Leave out texts that are empty, duplicates, or copied from the training text.",
            None,
            "--only-new",
        ),
    ] = False,
    plain: Annotated[
        bool, option("Print only the texts, with no headings.", None, "--plain")
    ] = False,
    trace: Annotated[
        bool,
        option(
            "Show the wheel at each step: the likeliest pieces, and which one was chosen.",
            None,
            "--trace",
        ),
    ] = False,
    encoding: options.Encoding = "utf-8",
    without_heads: options.WithoutHeads = None,
    device: options.Device = None,
    as_json: options.Json = False,
    **settings: Any,
) -> None:
    """Continue a prompt, greedily or by sampling.

    With no decoding flags, each piece is drawn at random with the probability that the model gives
    it. The settings and the seed are printed, so that you can repeat the run.

    \b
    Examples:
      tokenwheel generate storyteller --prompt "The cat" --greedy
      tokenwheel generate storyteller --temperature 0.8 --top-p 0.9
      tokenwheel generate runs/story --top-k 40 --samples 3 --seed 1
      tokenwheel generate runs/story --min-p 0.1 --trace --max-new-tokens 3
    """
    from tokenwheel.api import generation, loading
    from tokenwheel.decoding.seeds import seed_or_drawn
    from tokenwheel.views import samples as views
    from tokenwheel.views.meter import Meter

    model = _one_model(names or [])
    sampling = sampling_from(greedy, settings)
    if plain and (trace or as_json):
        raise InputError(
            "--plain prints only the texts, so it cannot be used with --trace or --json."
        )
    text = typed_or_read("--prompt", prompt, prompt_file, encoding) or ""
    stops = generation.stops_of([typed(each) for each in stop or ()], end_at_sentence, stop_on_loop)
    system = system and typed(system)
    seed = seed_or_drawn(seed)
    meter = Meter()
    loaded = loading.load(model, device=device, without_heads=without_heads)
    if loaded.unfinished:
        meter.notice(loaded.unfinished_notice)
    request = generation.Request.of(
        loaded, text, sampling, max_new_tokens, stops, chat, system, meter
    )
    starts = request.starts(seed, 1 if only_new else samples)
    flags = flags_of(sampling)
    if loaded.heads_off:
        flags += ["--without-heads", ",".join(loaded.heads_off)]
    meter.notice(f"Settings: {shell_line(flags)} --seed {seed} (all others are off)")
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
            {
                "settings": sampling.model_dump(),
                "without_heads": loaded.heads_off,
                "tokens_per_second": speed,
                "samples": listed,
            }
        )
    for notice in views.notices(results, sampling):
        meter.notice(notice)
    if gave_up:
        raise gave_up


def _one_model(names: list[str]) -> str:
    """Returns the single MODEL argument. Raises InputError if there are none or several."""
    from tokenwheel.store.ready import models_here

    if not names:
        raise InputError(f"Name a MODEL. {models_here()}")
    if len(names) > 1:
        command = shell_line(["tokenwheel", "generate", names[0], "--prompt", " ".join(names[1:])])
        raise InputError(f"Give the prompt with --prompt: {command}")
    return names[0]


def _new_starts(
    request: "Request", seed: int, samples: int
) -> tuple[list["Start"], UnfinishedError | None]:
    """Finds samples that pass the --only-new filter, and returns the prompt and seed of each.

    The caller regenerates the samples from these, to print them in the usual way. The second result
    is None, or an error for the caller to raise afterwards if too few samples were found.
    """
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
