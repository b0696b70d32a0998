import copy

import numpy as np
import torch
import transformers

from tokenwheel.backend import fast_linear_for
from tokenwheel.kernels import linear
from tokenwheel.network.pretrained import Pretrained
from tokenwheel.protocol import InferenceBatch

SMALL = {"vocab_size": 101, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def test_every_linear_layer_uses_the_kernel_and_is_left_as_it_was(monkeypatch):
    config = transformers.GPTNeoXConfig(**SMALL, intermediate_size=96)
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    rng = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.data = 0.2 * torch.randn(weight.shape, generator=rng)
    calls = []

    def counted(*arguments, product=linear.product):
        calls.append(arguments)
        return product(*arguments)

    monkeypatch.setattr(linear, "product", counted)
    adapter = Pretrained(network, fast_linear_for(network))
    ids = [[1, 2, 3], [4, 5, 6]]
    scores = adapter.next_scores(InferenceBatch.of(ids, [0, 0], [0, 1]), adapter.new_cache(2, 3))
    expected = copy.deepcopy(network)(torch.tensor(ids)).logits[:, -1].detach()
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    assert len(calls) == 9
