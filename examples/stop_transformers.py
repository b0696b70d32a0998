"""Stop transformers' `generate` when its text loops. The detector needs none of our dependencies.

pip install --no-deps .
python examples/stop_transformers.py distilbert/distilgpt2 "The cat"
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, StoppingCriteria

import tokenwheel as tw


class StopOnLoop(StoppingCriteria):
    """Stops generation at a loop. It follows one text, so use a batch of one and no beam search."""

    def __init__(self, tokenizer, prompt_length):
        self.tokenizer = tokenizer
        self.prompt_length = prompt_length
        self.detector = tw.LoopDetector()
        self.text = ""
        self.loop = None

    def __call__(self, input_ids, scores, **kwargs):
        text = self.tokenizer.decode(input_ids[0, self.prompt_length :], skip_special_tokens=True)
        text = text.rstrip("\ufffd")  # The next token may finish this character.
        self.loop = self.detector.feed(text[len(self.text) :])
        self.text = text
        return torch.tensor([self.loop is not None], device=input_ids.device)


def main(name, prompt):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name)
    inputs = tokenizer(prompt, return_tensors="pt")
    stop = StopOnLoop(tokenizer, inputs.input_ids.shape[1])
    model.generate(**inputs, do_sample=False, max_new_tokens=250, stopping_criteria=[stop])
    if stop.loop:
        print(f"Stopped at a loop of {stop.loop.phrase!r}.", file=sys.stderr)
    print(prompt + (stop.text[: stop.loop.start] if stop.loop else stop.text))


if __name__ == "__main__":
    main(*sys.argv[1:3])
