from pathlib import Path
from typing import Annotated, Any

from tokenwheel import cli
from tokenwheel.cli.commands.train import folder_names, show_next_commands
from tokenwheel.cli.options import Device, option
from tokenwheel.errors import InputError

FOLDER = "runs/demo"
MINUTES = 0.8  # for training, which leaves the rest of a minute for the comparison
NEXT = [
    "generate storyteller --prompt Lily --temperature 0.8 --top-p 0.9",
    "serve storyteller",
    "train YOUR-TEXT.txt",
]


def demo(
    out: Annotated[Path | None, option(f"Save the model in DIR. Default: {FOLDER}.", "DIR")] = None,
    seed: Annotated[int, option("Train and sample with this seed. Default: 1.", "S")] = 1,
    device: Device = None,
) -> None:
    """Start here: train, generate and compare in a minute.

    The demo trains a small model on built-in stories, and shows how different ways of choosing the
    next piece change what it writes. It needs no network. A second run reuses the model.

    \b
    Examples:
      tokenwheel demo
      tokenwheel demo --seed 2
    """
    from tokenwheel.views.demo import show_demo

    # A folder is reused only if its model has this recipe. Copying is off by default, but it is
    # named here so that a model trained with --copying is not taken for the demo's.
    recipe = {"minutes": MINUTES, "seed": seed, "copying": False}
    if out and not _is_usable(out, recipe):
        raise InputError(f"{out}: it holds something other than this demo. Give another --out.")
    out = out or next(each for each in map(Path, folder_names(FOLDER)) if _is_usable(each, recipe))
    show_demo(out, recipe, device, cli.STARTED)
    show_next_commands(str(out), NEXT)


def _is_usable(folder: Path, recipe: dict[str, Any]) -> bool:
    """Says whether a folder is missing or empty, or holds a demo model trained with `recipe`."""
    from tokenwheel.store import reading

    if not reading.is_ours(folder):
        return not folder.is_file() and not any(folder.glob("[!.]*"))
    try:
        manifest = reading.read_manifest(folder)
    except InputError:
        return False
    stored = manifest.get("recipe", {})
    # `model_written` means that the model was trained on the built-in stories.
    return bool(manifest.get("model_written")) and recipe.items() <= stored.items()
