from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tokenwheel import cli
from tokenwheel.cli.commands.train import show_next_commands, show_trained
from tokenwheel.cli.options import Device, option

if TYPE_CHECKING:
    from tokenwheel.protocol import Model

MINUTES = 0.75  # which leaves the rest of a minute for the comparison
PROMPT = "The value of"
SEED = 1
SHOWN_TOKENS = 90
COMPARED_TOKENS = 128
COPIES = 4
BAR_WIDTH = 40
STRATEGIES = {
    "greedy": "always takes the favourite",
    "temperature=0.8": "spins a wheel that leans towards the favourites",
    "top_k=40": "spins among the 40 likeliest pieces",
    "top_p=0.9": "spins among the fewest pieces that hold 90% of the wheel",
}
NEXT = [
    f'generate {{}} --prompt "{PROMPT}" --top-p 0.9 --trace --max-new-tokens 5',
    "wheel sat=3 slept=2 flew=-1 --temperature 0.5 --spins 100",
    "compare {} --report report.html",
    "serve {}",
    "train YOUR-TEXT.txt",
]


def demo(
    out: Annotated[Path, option("The model's folder. Default: runs/demo.", "DIR")] = Path(
        "runs/demo"
    ),
    device: Device = None,
) -> None:
    """Start here: train, generate and compare in a minute."""
    from tokenwheel.api import comparison, loading, training
    from tokenwheel.store.reading import has_weights
    from tokenwheel.store.writing import unfinished_run
    from tokenwheel.views.comparison.tables import show_comparison
    from tokenwheel.views.meter import Meter
    from tokenwheel.views.terminal import new_console, one_line

    console = new_console()
    console.print("1. Train a small GPT on the prose of Python's manual\n", style="bold")
    resume = unfinished_run(out) == out
    if has_weights(out) and not resume:
        console.print(one_line(f"Reusing the model in {out}."))
    else:
        recipe: dict[str, Any] = (
            {} if resume else {"minutes": MINUTES, "seed": SEED, "copying": True}
        )
        with Meter() as meter:
            trained = training.train(
                out=out,
                resume=resume,
                device=device,
                progress=meter,
                _started=cli.STARTED,
                **recipe,
            )
        show_trained(trained)
    model = loading.load(out, device=device)
    console.print("\n2. Continue one prompt in four ways\n", style="bold")
    _show_strategies(model)
    console.print("3. Measure it on many prompts\n", style="bold")
    with Meter() as meter:
        result = comparison.compare(
            model, max_prompts=50, max_new_tokens=COMPARED_TOKENS, seed=SEED, progress=meter
        )
    show_comparison(console, result, examples=False)
    console.print("\n4. Write a sentence again and again: does a loop feed itself?\n", style="bold")
    _show_reinforcement(model, out)
    show_next_commands(str(out), NEXT)


def _show_strategies(model: "Model") -> None:
    from rich.text import Text

    from tokenwheel.api import generation
    from tokenwheel.comparison.strategies import parse_strategies
    from tokenwheel.measures.repetition import repeated_words
    from tokenwheel.views.terminal import indented, marked, marking_key, new_console

    console = new_console()
    console.print(marking_key(console), "")
    for name, sampling in parse_strategies(STRATEGIES).items():
        (sample,) = generation.generate(
            model, PROMPT, sampling, seed=SEED, max_new_tokens=SHOWN_TOKENS
        )
        console.print(Text.assemble((name, "bold"), f" {STRATEGIES[name]}:"))
        continuation = marked(console, sample.text, repeated_words(sample.text))
        console.print(indented(Text.assemble((PROMPT, "cyan"), continuation)), "")


def _show_reinforcement(model: "Model", folder: Path) -> None:
    from tokenwheel.api import instruments
    from tokenwheel.store.reading import has_circuit
    from tokenwheel.views.findings import reinforcement_finding
    from tokenwheel.views.terminal import bar, new_console

    console = new_console()
    result = instruments.reinforce(model, copies=COPIES)
    for copy in result.copies:
        filled = bar(copy.probability, BAR_WIDTH)
        console.print(f"  copy {copy.number}  {copy.probability:.2f}  {filled}")
    console.print("\n" + reinforcement_finding(result))
    if has_circuit(folder):
        console.print(
            "Large models grow the circuit that copies. In this one it was planted, and repeats "
            "were pasted into its training text (train --copying)."
        )
    else:
        console.print("Give demo another --out, and it trains a model that does copy.")
