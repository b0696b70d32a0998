"""examples/guard.py, through the `openai` client, against our own server."""

import runpy

import httpx
import numpy as np
import openai

from support import ROOT, table_model

ask = runpy.run_path(str(ROOT / "examples" / "guard.py"))["ask"]


def stammering():
    """Its favourite after any piece is " no never", but a spin soon ends the text."""
    pieces = [" no never", " yes", *map(chr, range(128))]
    table = np.full((len(pieces) + 1, len(pieces) + 1), -99.0)
    table[:, 0] = 0
    table[0, 1] = -0.01
    table[1, -1] = 99
    return table_model(pieces, table)


def client_of(address, responses):
    http = httpx.Client(event_hooks={"response": [responses.append]})
    return openai.OpenAI(base_url=f"{address}v1", api_key="none", http_client=http)


def test_it_hangs_up_at_a_loop_and_asks_again(serve):
    responses = []
    with client_of(serve(stammering()), responses) as client:
        answer = ask(client, "fake", "Well?", temperatures=[0, 2, 2])
        assert [response.is_closed for response in responses] == [True, True]
    assert answer.endswith("never yes")


def test_if_every_try_is_stuck_the_repeats_are_cut_off(serve):
    with client_of(serve(stammering()), []) as client:
        assert ask(client, "fake", "Well?", temperatures=[0, 0]).strip() == "no never"
