"""Implements `tw.explain`."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tokenwheel.api.copying import TESTED_COPIES, copying_heads
from tokenwheel.api.generation import Request
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import flags_of, shell_line, spec_of
from tokenwheel.decoding.samples import Sample
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.text.stream import Ending
from tokenwheel.errors import InputError, require_unicode, spelled
from tokenwheel.measures.loops import Loop, find_loop
from tokenwheel.probes import explanation
from tokenwheel.probes.explanation import Explanation, Remedy, Repeat, Trial
from tokenwheel.probes.heads import switched_off
from tokenwheel.probes.laps import find_laps, is_stuck
from tokenwheel.probes.shares import mean_probabilities, piece_texts
from tokenwheel.progress import SILENT, Progress
from tokenwheel.protocol import Model
from tokenwheel.settings import DEFAULT_LENGTH

MAX_CHARACTERS = 50_000
# The settings to try in turn. The first whose text does not loop is suggested.
REMEDIES = (
    Sampling(temperature=0.8, top_p=0.9),
    Sampling(temperature=0.8, top_p=0.9, dry_multiplier=0.8),
    Sampling(temperature=0.8, top_p=0.9, repetition_penalty=1.3),
)


def explain(
    model: Model | str | Path,
    prompt: str = "",
    sampling: Sampling | None = None,
    *,
    text: str | None = None,
    seed: int = 1,
    max_new_tokens: int = DEFAULT_LENGTH,
    chat: bool = False,
    system: str | None = None,
    progress: Progress = SILENT,
) -> Explanation:
    """Explains why `text` loops after the prompt. If no text is given, the model writes one."""
    require_unicode(prompt, "The prompt")
    if text is not None and not 0 < len(require_unicode(text, "The text")) <= MAX_CHARACTERS:
        raise InputError(f"The text has {len(text):,} characters. Give 1 to {MAX_CHARACTERS:,}.")
    sampling = sampling or Sampling(temperature=0)
    request = Request.of(model, prompt, sampling, max_new_tokens, (), chat, system, progress)
    if sampling.token_healing:
        raise InputError(f"explain needs the prompt whole. Drop {spelled('token_healing', True)}.")
    if sampling.rewind:
        raise InputError(f"explain needs the loop left in. Drop {spelled('rewind', True)}.")
    model = request.model
    seed = seed_or_drawn(seed)
    result = Explanation(model=model.label, prompt=prompt, text=text or "")
    result.paths = list(filter(os.path.isabs, [model.name]))
    if text is None:
        sample = _write(request, seed, "Writing", progress)
        result.text = sample.text
        result.settings = shell_line(_flags(sampling, seed))
    else:
        # An editor ends a file with a line end, which would hide that the text ends in laps.
        sample = Sample(text.removesuffix("\n"), model.encode_continuation(text))
    loop = find_loop(sample.text, cut_off=sample.finish_reason == "length")
    if loop is None or len(sample.token_ids) < 2:
        return result

    passages = _add_laps(result, request, sample.token_ids, loop, progress)
    if text is not None and not any(lap.favourites == lap.pieces for lap in result.laps):
        progress.notice(
            "Greedy would write none of these laps. Unless the text was sampled, check that this "
            f"model wrote it, and that you gave its {spelled('prompt')}."
        )
    # A text that is written again must have as much room to get stuck as the given one took.
    length = max(max_new_tokens, sum(map(len, passages)))
    again = dataclasses.replace(request, max_new_tokens=length, stop=[*request.stop, Ending.LOOP])
    if result.earlier_laps_help:
        _add_heads(result, again, seed, passages[: 1 + TESTED_COPIES], progress)
    for remedy in filter(lambda remedy: remedy.specified() != sampling.specified(), REMEDIES):
        task = f"Trying {spec_of(remedy)}"
        sample = _write(dataclasses.replace(again, sampling=remedy), seed, task, progress)
        if sample.text.strip() and not is_stuck(sample):
            words = _generate_words(model, prompt, chat, system, length) + _flags(remedy, seed)
            result.remedy = Remedy(command=shell_line(words), text=sample.text)
            break
    return result


def _write(request: Request, seed: int, task: str, progress: Progress) -> Sample:
    def steps() -> Iterator[Step]:
        for count, step in enumerate(request.steps(request.starts(seed, 1))):
            progress.advance(task, count, request.max_new_tokens)
            yield step

    return request.gather(steps())[0]


def _flags(sampling: Sampling, seed: int) -> list[str]:
    return flags_of(sampling) + ([] if sampling.deterministic else ["--seed", str(seed)])


def _generate_words(
    model: Model, prompt: str, chat: bool, system: str | None, length: int
) -> list[str]:
    words = ["tokenwheel", "generate", model.name, "--prompt", _as_typed(prompt)]
    if system is not None:
        words += ["--system", _as_typed(system)]
    if chat:
        words.append("--chat")
    if model.heads_off:
        words += ["--without-heads", ",".join(model.heads_off)]
    if length != DEFAULT_LENGTH:
        words += ["--max-new-tokens", str(length)]
    return words


def _as_typed(text: str) -> str:
    r"""Escapes each newline as \n, so that the text can be typed on the command line.

    A newline that follows a backslash cannot be escaped, and is left as it is.
    """
    return re.sub(r"(?<!\\)\n", r"\\n", text.replace("\\n", "\\\\n"))


def _add_laps(
    result: Explanation, request: Request, ids: list[int], loop: Loop, progress: Progress
) -> list[list[int]]:
    """Adds to `result` the loop's cause, and measurements of each repetition (a "lap").

    Returns lists of token ids: first the text before the loop, and then each repetition.
    """
    model = request.model
    texts = piece_texts(model, ids)
    edges, exact = find_laps(texts, loop)
    spans = list(itertools.pairwise([0, *edges]))
    passages = [ids[start:end] for start, end in spans]
    lead, *laps = ("".join(texts[start:end]) for start, end in spans)
    lap_2 = len(lead + laps[0])
    result.loop = Repeat(start=lap_2, phrase=laps[0], exact=exact, repeats_from=loop.start)
    result.laps = explanation.measure_laps(model, request.ids, passages, laps)
    # A counter is new in each lap, so the repeating begins with the first word.
    words = (at for at in range(*edges[1:3]) if any(map(str.isalpha, texts[at])))
    result.closing = explanation.describe_closing(model, request.ids, ids, next(words, edges[1]))
    last = result.laps[-1]
    last_lap = explanation.LastLap(model, request.ids, ids, range(*edges[-2:]))
    result.share_alone = last_lap.probability_without_earlier_laps()
    result.cause = "mixed"
    if exact and last.favourites == last.pieces:
        result.context_needed = last_lap.least_context(progress)
        if result.context_needed <= last.pieces:
            result.cause = "rut"
        elif result.earlier_laps_help:  # They may also just tip one close choice.
            result.cause = "copying"
    return passages


def _add_heads(
    result: Explanation, request: Request, seed: int, passages: list[list[int]], progress: Progress
) -> None:
    """Adds to `result` the heads that copy the loop, and what the model writes without them."""
    lead, *laps = passages
    before = request.ids + lead
    result.heads, control, result.heads_tried = copying_heads(request.model, before, laps, progress)
    if not result.heads:
        return
    for heads in [[], [head.name for head in result.heads], *filter(None, [control])]:
        model = switched_off(request.model, heads)
        shares = mean_probabilities(model, before, laps).tolist()
        task = f"Writing without {','.join(heads)}" if heads else "Writing again"
        sample = _write(dataclasses.replace(request, model=model), seed, task, progress)
        trial = Trial(heads=heads, shares=shares, text=sample.text, stuck=is_stuck(sample))
        result.trials.append(trial)
