"""A pretrained model's weights are read once, in the narrowest type that loses nothing."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import peft
import pytest
import torch
import transformers

from tokenwheel.store import hub, layout

NAME = "someone/model"
SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1, "vocab_size": 64}


def serve_from(remote, monkeypatch):
    """Makes a local folder stand in for the hub. Returns the mock that reads the weights."""
    cache = Path("hub-cache")
    cache.mkdir()
    shutil.copy(remote / layout.CONFIG, cache)
    cached_files = transformers.utils.hub.cached_files
    config = transformers.AutoConfig.from_pretrained(cache)
    read = Mock(wraps=transformers.AutoModelForCausalLM.from_pretrained)

    def download(path_or_repo_id, filenames, **options):
        if path_or_repo_id == NAME and not options.get("local_files_only"):
            for path in remote.iterdir():
                if path.name in filenames:
                    shutil.copy(path, cache)
        return cached_files(cache, filenames, **options)

    monkeypatch.setattr(transformers.utils.hub, "cached_files", download)
    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", lambda *_, **__: config)
    monkeypatch.setattr(
        transformers.AutoModelForCausalLM,
        "from_pretrained",
        lambda _, **options: read(cache, config=config, **options),
    )
    return read


@pytest.mark.parametrize("shard_size", ["1GB", "8KB"])
@pytest.mark.parametrize("stored_as", [torch.float32, torch.bfloat16])
def test_a_first_download_is_read_once_whatever_the_config_says(stored_as, shard_size, monkeypatch):
    remote = Path("remote")
    config = transformers.LlamaConfig(num_hidden_layers=1, **SIZES)
    network = transformers.LlamaForCausalLM(config).to(stored_as)
    network.save_pretrained(remote, max_shard_size=shard_size)
    config.dtype = torch.bfloat16
    config.save_pretrained(remote)
    read = serve_from(remote, monkeypatch)
    opened, _ = hub._open_network(transformers, NAME, torch.device("cpu"), in_torch=False)
    assert read.call_count == 1
    assert opened.dtype == stored_as
    assert torch.equal(opened.lm_head.weight, network.lm_head.weight)


def test_a_model_with_an_adapter_is_read_once(monkeypatch):
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **SIZES))
    network.save_pretrained("m")
    peft.get_peft_model(network, peft.LoraConfig(r=2)).save_pretrained("m")
    read = Mock(wraps=transformers.AutoModelForCausalLM.from_pretrained)
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", read)
    hub._open_network(transformers, "m", torch.device("cpu"), in_torch=False)
    assert read.call_count == 1


def test_a_programs_progress_bars_are_back_after_loading():
    logging = transformers.utils.logging
    logging.enable_progress_bar()
    with hub.quietly():
        assert not logging.is_progress_bar_enabled()
    assert logging.is_progress_bar_enabled()
