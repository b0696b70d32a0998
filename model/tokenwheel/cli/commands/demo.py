import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tokenwheel import cli
from tokenwheel.cli.commands.train import folder_names, show_next_commands
from tokenwheel.cli.options import Device, option
from tokenwheel.errors import InputError

if TYPE_CHECKING:
    from tokenwheel.decoding.step import Step
    from tokenwheel.protocol import Model
    from tokenwheel.views.demo import DemoView

FOLDER = "runs/demo"
MINUTES = 0.8  # which leaves the rest of a minute for the comparison
RECIPE: dict[str, Any] = {"layers": 4, "width": 96, "copying": True}
PROMPTS = "The cat", "The dog", "Lily saw a", "Tom wanted to", "The little bird", "Mom said"
TOKENS = 200
LOOP_WITHIN = 130  # characters, for a loop to show in the lines that it has
SENSIBLE = "temperature=0.8,top_p=0.9"
# Each strategy's title, what it does, and the lines of each sample that is shown.
STRATEGIES = {
    "greedy": ("greedy", "always takes the likeliest piece", [4]),
    SENSIBLE: ("temperature 0.8, top-p 0.9", "spins a wheel of likely pieces, twice", [2, 2]),
    "top_k=40": ("top-k 40", "spins among the 40 likeliest", [2]),
    "temperature=1.5": ("temperature 1.5", "gives unlikely pieces far more room", [2]),
}
NEXT = [
    "generate storyteller --prompt Lily --temperature 0.8 --top-p 0.9",
    "serve storyteller",
    "train YOUR-TEXT.txt",
]


def demo(
    out: Annotated[Path | None, option(f"The model's folder. Default: {FOLDER}.", "DIR")] = None,
    seed: Annotated[int, option("Of the training and the spins. Default: 1.", "S")] = 1,
    device: Device = None,
) -> None:
    """Start here: train, generate and compare in a minute."""
    from tokenwheel.api import comparison, loading
    from tokenwheel.views.demo import DemoView, QuietMeter, conclusion

    view = DemoView()
    folder = _choose_folder(out, seed)
    _train(view, folder, seed, device)
    model = loading.load(folder, device=device)

    prompt = _choose_prompt(model)
    _show_strategies(view, model, prompt, seed)
    _show_closing_wheel(view, model, prompt)

    with QuietMeter() as meter:
        result = comparison.compare(
            model, strategy=list(STRATEGIES), max_new_tokens=TOKENS, seed=seed, progress=meter
        )
    titles = {name: title for name, (title, _, _) in STRATEGIES.items()}
    view.heading(f"\n4. Measured on {len(result.prompts)} prompts")
    view.measures(result, titles)
    view.heading("\n" + conclusion([row for row in result.rows if row.name in titles], titles))
    show_next_commands(str(folder), NEXT)


def _choose_folder(out: Path | None, seed: int) -> Path:
    """Returns a folder that is free, or holds this very demo. No other model is replaced."""
    if out is None:
        return next(Path(name) for name in folder_names(FOLDER) if _is_usable(Path(name), seed))
    if not _is_usable(out, seed):
        raise InputError(f"{out}: it holds something other than this demo. Give another --out.")
    return out


def _is_usable(folder: Path, seed: int) -> bool:
    from tokenwheel.store import reading

    if not reading.is_ours(folder):
        return not folder.is_file() and not any(folder.glob("[!.]*"))
    try:
        manifest = reading.read_manifest(folder)
    except InputError:
        return False
    recipe = manifest.get("recipe", {})
    wanted = RECIPE | {"minutes": MINUTES, "seed": seed}
    return bool(manifest.get("model_written")) and wanted.items() <= recipe.items()


def _train(view: "DemoView", folder: Path, seed: int, device: str | None) -> None:
    from tokenwheel.api import generation, training
    from tokenwheel.comparison.strategies import parse_strategies
    from tokenwheel.store.reading import has_weights
    from tokenwheel.store.writing import unfinished_run
    from tokenwheel.views.demo import QuietMeter

    view.heading(f"1. A small GPT learns from model-written stories, in {folder}")
    resume = bool(unfinished_run(folder))
    if has_weights(folder) and not resume:
        view.note("It is trained already. Delete that folder to watch it learn again.")
        return
    recipe: dict[str, Any] = {} if resume else RECIPE | {"minutes": MINUTES, "seed": seed}
    with QuietMeter() as meter:
        trained = training.train(
            out=folder, resume=resume, device=device, progress=meter, _started=cli.STARTED, **recipe
        )
    early = trained.samples[0]
    (late,) = generation.generate(folder, "", parse_strategies([SENSIBLE])[SENSIBLE], seed=seed)
    view.sample(f"step {early['step']:>5,}:", early["text"])
    view.sample(f"step {trained.kept_step:>5,}:", late.text)


def _greedy(model: "Model", prompt: str) -> list["Step"]:
    from tokenwheel.api import generation
    from tokenwheel.decoding.rules.sampling import Sampling

    return list(generation.stream(model, prompt, Sampling(temperature=0), max_new_tokens=TOKENS))


def _loop_start(steps: list["Step"]) -> float:
    """Returns the character at which these steps begin to repeat; infinity if they never do."""
    from tokenwheel.measures.loops import find_loop

    loop = find_loop("".join(step.text for step in steps))
    return loop.start if loop else math.inf


def _choose_prompt(model: "Model") -> str:
    """Returns the first prompt whose greedy text loops soon, or else soonest."""
    return min(PROMPTS, key=lambda prompt: max(LOOP_WITHIN, _loop_start(_greedy(model, prompt))))


def _show_strategies(view: "DemoView", model: "Model", prompt: str, seed: int) -> None:
    from tokenwheel.api import generation
    from tokenwheel.comparison.strategies import parse_strategies

    view.heading(
        f'\n2. It continues "{prompt}" (picked from {len(PROMPTS)} prompts, to show a loop)'
    )
    for name, sampling in parse_strategies(STRATEGIES).items():
        title, meaning, lines = STRATEGIES[name]
        view.strategy(title, meaning)
        samples = generation.generate(
            model, prompt, sampling, seed=seed, samples=len(lines), max_new_tokens=TOKENS
        )
        for sample, count in zip(samples, lines, strict=True):
            view.continuation(prompt, sample.text, count)


def _show_closing_wheel(view: "DemoView", model: "Model", prompt: str) -> None:
    from tokenwheel.probes.segments import describe_step

    steps = _greedy(model, prompt)
    start = _loop_start(steps)
    if start == math.inf:
        view.heading("\n3. Greedy did not loop this time. Its first wheel")
        view.wheel(describe_step(model, steps[0]))
        return
    written = ""
    for step in steps:
        if len(written + step.text) > start:
            break
        written += step.text
    view.closing(prompt + written)
    view.wheel(describe_step(model, step))
