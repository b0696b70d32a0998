import copy

import numpy as np
import pytest
import torch
import transformers

from tokenwheel.backend import fast_linear_for
from tokenwheel.kernels.linear import NativeLinear
from tokenwheel.network.pretrained import Pretrained
from tokenwheel.protocol import InferenceBatch

SMALL = {"vocab_size": 101, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    "outputs first": lambda: transformers.LlamaConfig(**SMALL, intermediate_size=96),
    "inputs first": lambda: transformers.GPT2Config(**SMALL, bos_token_id=0, eos_token_id=0),
}


@pytest.mark.parametrize(("kind", "linear_layers"), [("outputs first", 15), ("inputs first", 9)])
def test_every_linear_layer_uses_the_kernel_and_is_left_as_it_was(kind, linear_layers, monkeypatch):
    network = transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]()).eval()
    rng = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.data = 0.2 * torch.randn(weight.shape, generator=rng)
    calls = []
    plain_call = NativeLinear.__call__

    def counted(*arguments, **named):
        calls.append(arguments)
        return plain_call(*arguments, **named)

    monkeypatch.setattr(NativeLinear, "__call__", counted)
    adapter = Pretrained(network, fast_linear_for(network))
    ids = [[1, 2, 3], [4, 5, 6]]
    scores = adapter.next_scores(InferenceBatch.of(ids, [0, 0], [0, 1]), adapter.new_cache(2, 3))
    expected = copy.deepcopy(network)(torch.tensor(ids)).logits[:, -1].detach()
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    assert len(calls) == linear_layers
