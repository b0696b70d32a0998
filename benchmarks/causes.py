"""Counts the causes that `tw.explain` finds for the loops in a model's greedy texts.

python -m benchmarks.causes storyteller --prompts 100
"""

import argparse
from collections import Counter
from statistics import median

import tokenwheel as tw


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="GPT-2 takes about half a minute for each prompt.")
    parser.add_argument("--prompts", type=int, default=100, help="How many prompts to continue.")
    parser.add_argument("--file", help="Take the prompts from this file, not from held-out text.")
    parser.add_argument("--max-new-tokens", type=int, default=256)
    given = parser.parse_args()

    model = tw.load(given.model)
    sizes = {"max_prompts": given.prompts, "max_new_tokens": given.max_new_tokens}
    prompts = tw.compare(model, strategy="greedy", prompts=given.file, seed=1, **sizes).prompts
    results = [tw.explain(model, each, max_new_tokens=given.max_new_tokens) for each in prompts]
    loops = [result for result in results if result.loop]
    print(f"{len(loops)} of {len(results)} greedy texts are stuck.")
    for cause, count in Counter(result.cause for result in loops).most_common():
        print(f"{cause}: {count} ({count / len(loops):.0%})")
    print(f"Not exact, and so mixed: {sum(not result.loop.exact for result in loops)}")
    for name, at in (("lap 2", 1), ("the last lap", -1)):
        print(f"Median chance of {name}: {median(each.laps[at].chance for each in loops):.2%}")
    heads = Counter(head.name for result in loops for head in result.heads)
    print(f"Heads that were named most often: {heads.most_common(8)}")


if __name__ == "__main__":
    main()
