"""Whatever a field of Sampling can say, a flag, a SPEC, a request and the docs can say too."""

import pytest

import tokenwheel as tw
from support import ROOT
from tokenwheel.comparison.strategies import parse_strategies
from tokenwheel.decoding.rules.sampling import OPTIONS
from tokenwheel.decoding.rules.specs import flags_of, spec_of
from tokenwheel.measures.table import MEASURES
from tokenwheel.web.bodies import SamplingBody

ODD = {"order": "vllm", "token_healing": True, "logit_bias": {' "a,b=\n': -100, " the": 2.5, 7: 1}}
FIELDS = [name for name in tw.Sampling.model_fields if name != "custom"]


def switched_on(name):
    field = tw.Sampling.model_fields[name]
    named = {
        name: ODD.get(name) or {int: 3, float: 1.5 if "base" in name else 0.5}[field.annotation]
    }
    for main in (main for main, options in OPTIONS.items() if name in options):
        named |= switched_on(main).named()
    return tw.Sampling(**named)


@pytest.mark.parametrize("name", FIELDS)
def test_a_setting_is_a_flag_a_spec_key_and_an_http_field(cli, folder, name):
    sampling = switched_on(name)
    assert name in sampling.named()
    assert list(parse_strategies([spec_of(sampling)]).values()) == [sampling]
    made = cli("generate", folder, *flags_of(sampling), "--max-new-tokens", 2, "--json").json
    biases = {str(key): bias for key, bias in sampling.logit_bias.items()}
    assert made["settings"] == sampling.model_dump() | {"logit_bias": biases}
    assert name in SamplingBody.model_fields


def test_the_docs_define_every_setting_and_measure():
    decoding, measures = (
        (ROOT / "docs" / f"{n}.md").read_text("utf-8") for n in ("decoding", "measures")
    )
    assert [name for name in tw.Sampling.model_fields if f"`{name}`" not in decoding] == []
    assert [each.key for each in MEASURES if f"`{each.key}`" not in measures] == []


def test_the_four_files_that_a_learner_reads_stay_short():
    names = "network/gpt.py", "decoding/samplers.py", "decoding/generate.py", "training/step.py"
    texts = [(ROOT / "model" / "tokenwheel" / name).read_text("utf-8") for name in names]
    assert sum(text.count("\n") for text in texts) < 500
