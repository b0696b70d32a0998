"""Recognises lists of chat messages in the common formats, and writes them as text."""

from collections.abc import Callable
from typing import Any, TypeGuard

from tokenwheel.errors import InputError, first_line

Message = dict[str, str]  # role and content
ChatTemplate = Callable[[list[Message]], str]
ROLE_AND_CONTENT_KEYS = [("role", "content"), ("role", "parts"), ("from", "value")]
ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
}
MESSAGES_CHECKED = 5  # more than one, because a tool call may have no content


def turn_of(message: object) -> tuple[str, object] | None:
    """Returns (role, content) for a chat message, or None if the value is not a message."""
    if isinstance(message, dict):
        for speaker, content in ROLE_AND_CONTENT_KEYS:
            if isinstance(role := message.get(speaker), str) and content in message:
                return ROLES.get(role.strip().lower(), role.strip()), message[content]
        # This is Claude's export. Chats between people also have a sender, but do not count.
        sender = str(message.get("sender"))
        if sender in ("human", "assistant") and "text" in message:
            return ROLES.get(sender, sender), message["text"]
    return None


def is_conversation(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and any(map(turn_of, value[:MESSAGES_CHECKED]))


def render(messages: list[Message], chat_template: ChatTemplate | None) -> str:
    if not messages:
        return ""
    if chat_template is None:
        return "\n".join(f"{message['role']}: {message['content']}" for message in messages)
    try:
        return chat_template(messages)
    except Exception as error:  # a template is a program, and may raise anything
        raise InputError(
            f"the model's chat template refuses it ({first_line(error)}). "
            "Mend or remove the conversation."
        ) from error
