"""python -m benchmarks [PART ...]: runs the parts, writes JSON and prints a table."""

import argparse
import dataclasses
import json
from pathlib import Path

from benchmarks import (
    exported_page,
    generation,
    logs,
    machine,
    plot,
    prompts,
    quality,
    response,
    scaling,
    sizing,
)
from benchmarks.setting import Setting

PARTS = {
    "sizing": sizing.measure,
    "quality": quality.measure,
    "step": machine.measure_step,
    "generation": generation.measure,
    "pretrained": generation.measure_pretrained,
    "prompts": prompts.measure,
    "answers": prompts.measure_answers,
    "wheel": generation.measure_wheel,
    "response": response.measure,
    "page": exported_page.measure,
    "scaling": scaling.measure,
    "preparation": scaling.measure_preparation,
    "logs": logs.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {', '.join(PARTS)}")
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="see data/README.md"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument(
        "--llama", type=Path, default=Path("runs/llama.cpp"), help="what `make llama` has built"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long-rounds", type=int, default=1, help="of the run as long as B")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part is called {min(unknown)}")
    if not (options.data / "tinyshakespeare.txt").exists():
        parser.error(f"{options.data} lacks the corpora that data/README.md lists; give --data")
    options.out.mkdir(parents=True, exist_ok=True)
    setting = Setting(options.data, options.out, options.llama, options.rounds, options.long_rounds)

    saved = options.out / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    for name in options.parts or PARTS:
        here = machine.describe()
        figures = list(PARTS[name](setting))
        results[name] = {"machine": here, "figures": [dataclasses.asdict(each) for each in figures]}
        saved.write_text(json.dumps(results, indent=1) + "\n")
        print(f"\n{name} ({here['matmul_gflops']:.0f} GFLOP/s, {here['memory_gb_per_s']:.0f} GB/s)")
        for figure in figures:
            print(figure.line(), flush=True)
    plot.quality_against_time(results, options.out / "quality.png")


if __name__ == "__main__":
    main()
