import shutil

import numpy as np
import pytest
import torch
import transformers

import tokenwheel as tw
from support import reciting
from tokenwheel.network.attention import attention_weights
from tokenwheel.probes.heads import describe_heads
from tokenwheel.web.page.attention import Attention


def by_transformers(network, ids):
    """The last token's weights in every head."""
    network.set_attn_implementation("eager")
    with torch.no_grad():
        layers = network(torch.tensor([ids]), output_attentions=True).attentions
    return np.concatenate([layer[0, :, -1] for layer in layers])


def test_our_heads_are_those_of_transformers_over_the_window_that_generation_sees(folder, model):
    prompt = model.encode("The value of")
    ids = [*prompt, *range(300, 365 - len(prompt))]  # one more than the context, so half is kept
    theirs = by_transformers(transformers.AutoModelForCausalLM.from_pretrained(folder), ids[33:])
    attention = Attention(model)
    for head, expected in [*enumerate(theirs), (None, theirs.max(axis=0))]:
        weights = attention.describe(prompt, ids[len(prompt) :], head)["weights"]
        assert weights[:33] == [None] * 33
        assert weights[33:] == pytest.approx(expected, abs=1e-5)


def test_shared_keys_and_a_sliding_window():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 20}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "sliding_window": 4}
    config = transformers.MistralConfig(**sizes, **heads, initializer_range=0.3)
    network = transformers.MistralForCausalLM(config).eval()
    for ids in ([3, 4, 5], list(range(10))):
        ours = np.concatenate(attention_weights(network, ids))
        network_again = transformers.MistralForCausalLM(
            transformers.MistralConfig(**sizes, **heads)
        )
        network_again.load_state_dict(network.state_dict())
        assert ours == pytest.approx(by_transformers(network_again.eval(), ids), abs=1e-5)


def test_a_pretrained_model_is_seen_copying_a_loop(distilgpt2):
    ids = distilgpt2.encode(" violet spoon under seven maps" * 2 + " violet spoon")
    heads = Attention(distilgpt2).describe(ids, [], None)["heads"]
    copier = max(heads, key=lambda head: head["copying"])
    assert copier["copying"] > 0.5
    assert copier["piece"] == " under"


def test_copying_is_the_weight_on_what_followed_the_last_token():
    (head,) = describe_heads([np.array([[0.05, 0.4, 0.1, 0.3, 0.15]])], [7, 8, 7, 9, 7])
    assert (head.place, head.weight) == (1, 0.4)
    assert head.copying == pytest.approx(0.7)


def test_a_folder_that_was_trained_again_is_not_taken_for_the_served_model(folder, corpus):
    served = tw.load(shutil.copytree(folder, "copy"))
    attention = Attention(served)
    if hasattr(served.network, "network"):
        pytest.skip("without the kernels, the served network itself is asked")
    tw.train(corpus, out="copy", overwrite=True, steps=2, layers=1, width=32, context=32)
    with pytest.raises(tw.InputError, match="another model"):
        attention.describe([1], [], None)
    with pytest.raises(tw.InputError, match="cannot be shown"):
        Attention(reciting(["a"])).describe([0], [], None)
