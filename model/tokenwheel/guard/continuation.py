"""Builds the request that makes an engine continue an answer from just before its loop."""

from tokenwheel.comparison.backends.endpoint import Body
from tokenwheel.comparison.backends.engines import ENGINES, Engine
from tokenwheel.guard.answer import Answer
from tokenwheel.guard.upstream import Upstream

# An engine applies a grammar from the first token that it writes, so it cannot continue under one.
GRAMMAR_FIELDS = "format", "grammar", "json_schema", "structured_outputs", "guided_json"
# The settings that Ollama's OpenAI routes take, each with the value it has there if left out.
OLLAMA_OPTIONS = {"temperature": 1, "top_p": 1} | dict.fromkeys(
    ["seed", "stop", "frequency_penalty", "presence_penalty"]
)


async def continuation(
    upstream: Upstream, engine: Engine, target: str, request: Body, answer: Answer
) -> tuple[str, Body] | None:
    """Builds a request that continues the answer from just before its loop.

    Returns the request's path and body, or None if the server cannot continue this answer.
    """
    kept = answer.kept
    has_grammar = request.get("response_format") not in (None, {"type": "text"})
    if has_grammar or any(map(request.get, GRAMMAR_FIELDS)) or kept["arguments"]:
        return None
    dialect = ENGINES[engine]
    if not (kept["answer"] or (kept["thinking"] and dialect.continues_thinking)):
        return None
    if not answer.route.is_chat and isinstance(request.get("prompt"), str):
        continued = request | {"prompt": request["prompt"] + kept["answer"]}
    elif answer.route.is_chat and dialect.continuing is not None:
        continued = request | dialect.continuing | {"messages": _prefilled_messages(answer)}
    else:
        return None
    if engine != "ollama" or request.get("raw"):
        return target, continued
    if answer.route.is_chat:
        return await _ollama_chat(upstream, target, continued, answer)
    return await _ollama_completion(upstream, request, answer)


def _prefilled_messages(answer: Answer) -> list[Body]:
    """Returns the client's conversation, with the kept text as the assistant's last message."""
    kept = answer.kept
    *earlier, last = answer.request["messages"]
    # If the client began the assistant's message itself, the kept text is added to that message.
    if last.get("role") != "assistant" or not isinstance(last.get("content"), str):
        earlier.append(last)
        last = {"role": "assistant", "content": ""}
    last = last | {"content": last["content"] + kept["answer"]}
    if kept["thinking"]:
        last["thinking" if answer.route.is_ollama else "reasoning_content"] = kept["thinking"]
    return [*earlier, last]


async def _ollama_chat(
    upstream: Upstream, target: str, continued: Body, answer: Answer
) -> tuple[str, Body] | None:
    """Returns a request that makes Ollama continue the last message in `continued`, or None.

    Many of Ollama's chat templates put an end marker after a final assistant message, and then the
    model begins a new one. So the rendered prompt is cut after the kept text and sent raw.
    """
    rendering = await _render(upstream, target, continued, answer)
    if rendering is None:
        return target, continued
    prompt, after = _cut_after(str(rendering.get("rendered_template")), answer.kept["answer"])
    if not prompt:
        return None
    if _needs_template(rendering, answer):
        return None if after.strip() else (target, continued)
    return _raw_request(prompt, answer)


async def _ollama_completion(
    upstream: Upstream, request: Body, answer: Answer
) -> tuple[str, Body] | None:
    """Returns a request that makes Ollama continue a plain completion, or None if it cannot.

    Ollama applies its template even to a plain prompt. So the answer so far is appended to the
    templated prompt, and the result is sent in raw mode.
    """
    rendering = await _render(upstream, "/api/generate", request, answer)
    if rendering is None or _needs_template(rendering, answer):
        return None
    return _raw_request(str(rendering.get("rendered_template")) + answer.kept["answer"], answer)


async def _render(upstream: Upstream, target: str, request: Body, answer: Answer) -> Body | None:
    """Asks Ollama which prompt its template makes of a request. Returns None if it does not say."""
    # Older versions ignore _debug_render_only and write an answer, so that is limited to one token.
    request = request | {"_debug_render_only": True, "stream": False, "max_tokens": 1}
    request["options"] = _ollama_options(answer) | {"num_predict": 1}
    rendering = await upstream.look_up(target, request, "_debug_info")
    return rendering if isinstance(rendering, dict) else None


def _cut_after(prompt: str, text: str) -> tuple[str, str]:
    """Splits `prompt` in two, just after the last occurrence of `text`.

    The first part is empty if `text` does not occur. A chat template may have stripped the trailing
    white space from `text`, so that is put back.
    """
    before, found, after = prompt.rpartition(text.strip() or text)
    trailing_space = text[len(text.rstrip()) :]
    return (before + found + trailing_space if found else ""), after


def _needs_template(rendering: Body, answer: Answer) -> bool:
    """Says whether the request has thinking, images or tools, which Ollama's raw mode lacks."""
    has_thinking = answer.kept["thinking"]
    return bool(has_thinking or rendering.get("image_count") or answer.request.get("tools"))


def _raw_request(prompt: str, answer: Answer) -> tuple[str, Body]:
    body = {"model": answer.request.get("model"), "prompt": prompt, "raw": True}
    if "keep_alive" in answer.request:
        body["keep_alive"] = answer.request["keep_alive"]
    return "/api/generate", body | {"options": _ollama_options(answer)}


def _ollama_options(answer: Answer) -> Body:
    """Returns the client's sampling settings as the `options` that Ollama's own routes take."""
    request = answer.request
    if answer.route.is_ollama:
        return request.get("options") or {}
    options = {name: request.get(name, default) for name, default in OLLAMA_OPTIONS.items()}
    options["num_predict"] = request.get("max_tokens")
    if isinstance(options["stop"], str):
        options["stop"] = [options["stop"]]
    return {name: value for name, value in options.items() if value is not None}
