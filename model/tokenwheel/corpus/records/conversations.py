"""Lists of messages, in the shapes that chat data sets have."""

from collections.abc import Callable
from typing import Any, TypeGuard

from tokenwheel.errors import InputError, first_line

Message = dict[str, str]  # role and content
ChatTemplate = Callable[[list[Message]], str]
SHAPES = [("role", "content"), ("role", "parts"), ("from", "value")]
ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
}
FIRST_MESSAGES = 5  # one of these shows the shape; a call to a tool may have no content


def turn_of(message: object) -> tuple[str, object] | None:
    """Returns a message's role and content, or None for what is no message."""
    if isinstance(message, dict):
        for speaker, content in SHAPES:
            if isinstance(role := message.get(speaker), str) and content in message:
                return ROLES.get(role.strip().lower(), role.strip()), message[content]
        # Chats between people have senders too, and there each message is a document.
        sender = str(message.get("sender"))
        if sender in ("human", "assistant") and "text" in message:
            return ROLES.get(sender, sender), message["text"]
    return None


def is_conversation(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and any(map(turn_of, value[:FIRST_MESSAGES]))


def render(messages: list[Message], chat_template: ChatTemplate | None) -> str:
    """Writes a conversation as text, for every command: by a model's template, or as lines."""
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
