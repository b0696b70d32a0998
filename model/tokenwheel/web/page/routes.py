"""The routes under /api, which compute every distribution and every sample that the page shows.

The page calls a token a piece, a logit a score, a probability a share, a distribution a wheel, and
sampling a spin. The JSON keys and the names of the routes use those words.
"""

import dataclasses
import hashlib
import math
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from tokenwheel.decoding.draw import count_spins
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.rules.sampling import Sampling, Slider
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.texts import Start
from tokenwheel.probes import segments
from tokenwheel.probes.next_words import WordFinder
from tokenwheel.probes.typed_wheel import Tail, typed_wheel
from tokenwheel.protocol import Model
from tokenwheel.settings import MAX_SEED
from tokenwheel.web import limits
from tokenwheel.web.bodies import Body, checked_ids, short_name
from tokenwheel.web.limits import Refusal, as_json
from tokenwheel.web.page import attention
from tokenwheel.web.page.cached_logits import CachedLogits
from tokenwheel.web.page.description import describe_model
from tokenwheel.web.page.lesson import PARTS
from tokenwheel.web.page.texts import describe_text
from tokenwheel.web.worker import Worker

LISTED_TOKENS = 10
PACKAGE = Path(__file__).parents[2]

Answer = dict[str, Any]


class Served:
    """The model that is being served, and the results that are cached between requests."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.cached_model = dataclasses.replace(model, network=CachedLogits(model.network))
        self.finder = WordFinder(model)
        self.attention = attention.Attention(model)
        self.lesson_part = cache(lambda name: PARTS[name](model))
        self.last_edit = max(path.stat().st_mtime for path in PACKAGE.rglob("*.py"))

    @cached_property
    def description(self) -> Answer:
        return describe_model(self.model, short_name(self.model), self.lesson_part)

    @cached_property
    def identity(self) -> str:
        """A hash of the model and of the time at which the package's code was last edited.

        The page sends this hash with each request, and reloads when the server has a different one.
        """
        facts = repr([self.description, self.last_edit]).encode()
        return hashlib.sha256(facts + self.model.scores([0]).tobytes()).hexdigest()


class Question(Body):
    """A request from the page. Each subclass is a route, so `Wheel` is posted to /api/wheel."""

    def answer(self, served: Served) -> Answer:
        raise NotImplementedError


class AboutText(Question):
    """A request about a prompt and the token ids that were `written` after it."""

    prompt: str = ""
    written: list[int] = Field([], max_length=limits.MAX_TOKENS)

    def ids(self, model: Model) -> tuple[list[int], list[int]]:
        return model.prompt_ids(self.prompt), checked_ids(model, self.written, "written")


class Spinning(Question):
    """A request with sampling settings. It may also ask to draw `spins` samples and count them."""

    settings: dict[str, Any] = {}
    seed: int = Field(0, ge=0, le=MAX_SEED)
    spins: int = Field(0, ge=0, le=limits.SPINS)
    round: int = Field(0, ge=0, le=MAX_SEED)  # It is added to the seed for those samples.

    def sampling(self) -> Sampling:
        if others := self.settings.keys() - Sampling.marked_with(Slider).keys():
            raise Refusal(f"{min(others)} is not a setting of the page.", min(others))
        return Sampling(**self.settings)


class Wheel(AboutText, Spinning):
    """Asks for the next token's distribution under the settings, and for a sample from it."""

    also: list[int] = Field([], max_length=1)  # This token is listed however unlikely it is.

    def answer(self, served: Served) -> Answer:
        model = served.cached_model
        prompt, written = self.ids(model)
        start = Start(prompt, self.seed, written)
        step = next(steps(model, [start], self.sampling(), 1, explain=True))
        label = partial(segments.piece_label, model)
        also = checked_ids(model, self.also, "also")
        view = segments.describe(step.scores, step.shares, label, LISTED_TOKENS, also, step.cuts)

        def pick(id_: int, landing: float = 0.5) -> Answer:
            """Describes a token. `landing` is where in its slice the pointer stops, from 0 to 1."""
            return {
                "id": id_,
                "piece": label(id_),
                "plain_share": math.exp(log_probability(step.scores, id_)),
                "pointer": segments.pointer_for(view, step.shares, id_, landing),
                "ends": id_ in model.endings,
            }

        counts = count_spins(step.shares, self.spins, self.seed + self.round)
        listed = [
            s.model_dump() | pick(s.id) | {"spins": counts.pop(s.id, 0)} for s in view.segments
        ]
        return {
            "segments": listed,
            "tail": view.tail.model_dump() | {"spins": counts.total()},
            "cut_by": {name: group.model_dump() for name, group in view.cut_by.items()},
            "draw": pick(step.token_id, step.landing),
            "favourite": pick(int(step.shares.argmax())),
        }


class Text(AboutText):
    """Asks which tokens of a generated text are repeats, and whether the text loops.

    If `shares` is true, it also asks for each token's probability.
    """

    shares: bool = False

    def answer(self, served: Served) -> Answer:
        return describe_text(served.model, *self.ids(served.model), self.shares)


class Words(AboutText):
    """Asks for the likeliest next words, like the suggestions on a phone's keyboard."""

    finished: bool = False  # If true, the last word is complete, so only new words are offered.

    def answer(self, served: Served) -> Answer:
        """Returns the likeliest next words, each with the text that it would add to the prompt."""
        model = served.model
        prompt, written = self.ids(model)
        ids = prompt + written
        words = []
        for word in served.finder.likeliest(ids, self.finished):
            whole = ids[: len(ids) - word.back] + word.ids
            typed = model.bytes_of(whole).removeprefix(model.bytes_of(prompt))
            words.append(word.model_dump() | {"typed": typed.decode(errors="replace")})
        return {"words": words}


class Attention(AboutText):
    """Asks for the last token's attention weights, in one head or the maximum over all heads."""

    head: int | None = Field(None, ge=0)

    def answer(self, served: Served) -> Answer:
        return served.attention.describe(*self.ids(served.model), self.head)


class Spell(Question):
    """Asks for the text of each list of token ids in `runs`."""

    runs: list[list[int]]

    def answer(self, served: Served) -> Answer:
        return {"texts": [served.model.text_of(served.model.checked(run)) for run in self.runs]}


class Softmax(Spinning):
    """Asks for the probabilities that result from logits that the user typed in.

    `shift` is first added to every logit.
    """

    scores: list[tuple[str, float]] = Field(min_length=1, max_length=limits.TYPED_SCORES)
    shift: float = 0
    tail: int = 0  # This many extra tokens are added, each with the logit `tail_score`.
    tail_score: float = 0

    def answer(self, served: Served) -> Answer:
        logits = [(token, logit + self.shift) for token, logit in self.scores]
        tail = Tail(self.tail, self.tail_score + self.shift) if self.tail else None
        wheel = typed_wheel(logits, self.sampling(), self.spins, self.seed + self.round, tail)
        return wheel.model_dump()


class Lesson(Question):
    """Asks for the figures of a lesson step, by their name in `lesson.PARTS`."""

    part: Literal[*PARTS]  # type: ignore[valid-type]

    def answer(self, served: Served) -> Answer:
        return served.lesson_part(self.part)


def page_routes(model: Model, quick: Worker, slow: Worker) -> APIRouter:
    """Returns the routes under /api. Requests that run the model many times go to `slow`."""
    served = Served(model)
    router = APIRouter()

    @router.get("/api/model")
    async def describe(request: Request) -> Response:
        identity = await quick.run(request, lambda: served.identity)
        return as_json(served.description | {"identity": identity})

    async def answer(kind: type[Question], request: Request) -> Response:
        question = await kind.of(request)

        def work() -> Answer:
            known = request.headers.get("x-tokenwheel-identity")
            if known and known != served.identity:
                raise Refusal("The server now has another model.", status=409)
            return question.answer(served)

        reads_a_whole_text = isinstance(question, Text) and question.shares
        worker = slow if kind in (Words, Attention, Lesson) or reads_a_whole_text else quick
        return as_json(await worker.run(request, work))

    for kind in (Wheel, Text, Words, Attention, Spell, Softmax, Lesson):
        router.add_route(f"/api/{kind.__name__.lower()}", partial(answer, kind), ["POST"])
    return router
