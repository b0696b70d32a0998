"""nanoGPT's CPU recipe on transformers' GPT-2 class. Its time is the unit B."""

import math
import time

import torch
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel

STEPS, WARM_UP, BATCH, CONTEXT = 2000, 100, 12, 64
RATE, FINAL_RATE = 1e-3, 1e-4


def rate_at(step: int) -> float:
    if step < WARM_UP:
        return RATE * (step + 1) / WARM_UP
    cooled = (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP))) / 2
    return FINAL_RATE + cooled * (RATE - FINAL_RATE)


def train(training: str, validation: str, seed: int) -> tuple[float, float]:
    """Seconds and bits per byte. Only the loop is timed, which favours the baseline."""
    torch.manual_seed(seed)
    number = {letter: index for index, letter in enumerate(sorted(set(training + validation)))}
    ids, held_out = (
        torch.tensor([number[c] for c in text]) for text in (training, "\n" + validation)
    )
    sizes = {
        "vocab_size": len(number),
        "n_positions": CONTEXT,
        "n_embd": 128,
        "n_layer": 4,
        "n_head": 4,
    }
    plain = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "use_cache": False}
    network = GPT2LMHeadModel(GPT2Config(**sizes, **plain, bos_token_id=0, eos_token_id=0))
    groups = [
        {"params": [w for w in network.parameters() if w.ndim == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))

    def loss(windows: torch.Tensor) -> torch.Tensor:
        scores = network(windows[:, :-1]).logits
        return functional.cross_entropy(scores.flatten(0, 1), windows[:, 1:].flatten())

    every_window = ids.unfold(0, CONTEXT + 1, 1)
    started = time.perf_counter()
    for step in range(STEPS):
        for group in optimizer.param_groups:
            group["lr"] = rate_at(step)
        loss(every_window[torch.randint(len(every_window), (BATCH,))]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    spent = time.perf_counter() - started
    windows = held_out.unfold(0, CONTEXT + 1, CONTEXT)
    with torch.no_grad():
        nats = sum(loss(part).item() * len(part) for part in windows.split(64)) / len(windows)
    return spent, nats / math.log(2)
