"""Whatever a field of Sampling can say, a flag, a SPEC, a request and the docs can say too."""

import httpx
import pytest

import tokenwheel as tw
from support import ROOT
from tokenwheel.comparison.strategies import parse_strategies
from tokenwheel.decoding.rules.sampling import OPTIONS
from tokenwheel.decoding.rules.specs import flags_of, spec_of
from tokenwheel.measures.table import MEASURES

ODD = {
    "order": "vllm",
    "rewind": True,
    "token_healing": True,
    "logit_bias": {' "a,b=\n': -100, " the": 2.5, 7: 1},
}
FIELDS = [name for name in tw.Sampling.model_fields if name != "custom"]


def switched_on(name):
    field = tw.Sampling.model_fields[name]
    named = {
        name: ODD.get(name) or {int: 3, float: 1.5 if "base" in name else 0.5}[field.annotation]
    }
    for main in (main for main, options in OPTIONS.items() if name in options):
        named |= switched_on(main).specified()
    return tw.Sampling(**named)


@pytest.mark.parametrize("name", FIELDS)
def test_a_setting_is_a_flag_a_spec_key_and_an_http_field(cli, folder, address, name):
    sampling = switched_on(name)
    assert name in sampling.specified()
    assert list(parse_strategies([spec_of(sampling)]).values()) == [sampling]
    flags = "--max-new-tokens", 8, "--seed", 1, "--json"
    made = cli("generate", folder, *flags_of(sampling), *flags).json
    biases = {str(key): bias for key, bias in sampling.logit_bias.items()}
    assert made["settings"] == sampling.model_dump() | {"logit_bias": biases}
    if name != "logit_bias":  # a request gives ids, not texts
        request = sampling.specified() | {"max_tokens": 8, "seed": 1}
        answer = httpx.post(address + "v1/completions", json=request).json()
        assert answer["choices"][0]["text"] == made["samples"][0]["text"]


def test_the_docs_define_every_setting_and_measure():
    decoding, measures = (
        (ROOT / "docs/reference" / f"{n}.md").read_text("utf-8") for n in ("decoding", "measures")
    )
    assert [name for name in tw.Sampling.model_fields if f"`{name}`" not in decoding] == []
    assert [key for key in MEASURES if f"`{key}`" not in measures] == []
