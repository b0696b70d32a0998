"""Turns a conversation into the token ids of a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokenwheel.corpus.records.conversations import render, turn_of
from tokenwheel.errors import InputError, require_unicode, spelled
from tokenwheel.protocol import Messages, Model

PLAIN_STOPS = "\nuser:", "\nsystem:", "\nassistant:"


@dataclass(frozen=True)
class ChatPrompt:
    ids: list[int]
    stop: tuple[str, ...] = ()  # stop strings, for a model that has no end-of-turn token


def chat_prompt(model: Model, messages: Messages) -> ChatPrompt:
    """Turns messages into the token ids of a prompt, using the model's chat template.

    A model with no template gets plain `role: content` lines, the format that `train` uses.
    """
    if model.chat_ids:
        return ChatPrompt(model.chat_ids(messages))
    return ChatPrompt(model.encode(render(messages, None) + "\nassistant:"), PLAIN_STOPS)


def conversation(prompt: str | Sequence[object], system: str | None = None) -> Messages:
    """Turns a string or a list of messages into a validated list of chat messages.

    `system` is inserted as the first message, unless the list already begins with a system message.
    """
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    messages = [_message(each) for each in given]
    if not messages:
        raise InputError("There are no messages. Give at least one.")
    if system is not None and messages[0]["role"] != "system":
        messages.insert(0, _message({"role": "system", "content": system}))
    return messages


def is_conversation(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and bool(prompt) and isinstance(prompt[0], Mapping)


def _message(given: object) -> dict[str, str]:
    if (turn := turn_of(given)) is None:
        raise InputError('A message needs a role and content: {"role": "user", "content": "…"}.')
    role, content = turn
    if isinstance(content, list):  # OpenAI's API allows a list of content parts.
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if all(isinstance(text, str) for text in texts):
            content = "".join(map(str, texts))
    if not isinstance(content, str):
        raise InputError("A message's content is not text. Only text can be read.")
    role = "system" if role == "developer" else require_unicode(role, "A role")
    return {"role": role, "content": require_unicode(content, "A message")}


def chat_notice(model: Model, chat: bool, prompts: Sequence[str]) -> str | None:
    if chat:
        if model.chat_ids:
            return None
        return f"{model.name} has no chat template, so it gets plain user: and assistant: lines."
    if not model.chat_ids:
        return None
    for token in model.special_tokens:
        if any(token in prompt for prompt in prompts):
            return (
                f"A prompt spells {token}, which is read as ordinary text, not as the template. "
                f"Give just the message, with {spelled('chat', True)}."
            )
    advice = f"To ask it, give {spelled('chat', True)}."
    return f"{model.name} has a chat template, which is not in use. {advice}"
