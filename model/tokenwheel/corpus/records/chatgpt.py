"""Reads ChatGPT's export, which stores a conversation as a tree with a branch for each retry."""

import re
from typing import Any

# ChatGPT writes "\ue200KIND\ue202FIELD\ue202FIELD\ue201" for a citation, a link or a widget.
# A link, or the name of a person, place or product, is part of its sentence, so its words stay.
LINK = re.compile(r"\ue200url\ue202([^\ue200-\ue202]*)[^\ue200\ue201]*\ue201")
NAME = re.compile(
    r'\ue200\w*entity\ue202\["\w*", ?"([^\ue200\ue201]*?)"[,\]][^\ue200\ue201]*\ue201'
)
MARKUP = re.compile(
    r" ?\ue200[^\ue200\ue201]*\ue201"
    r"| ?\ue200[\w\ue202]*$"  # the answer was cut off inside the markup
    r"| ?【[\d:]+†[^【】]*】"  # the citations of older chats
    r"| ?:contentReference\[oaicite:\d+\]\{index=\d+\}"
    r"|[\ue203\ue204]"  # around the words that a citation supports
)


def with_messages(record: object) -> object:
    """Converts the message tree in a ChatGPT record to a `messages` list.

    The list holds the branch that the user saw last.
    """
    if not isinstance(record, dict) or "messages" in record:
        return record
    nodes = record.get("mapping")
    if not isinstance(nodes, dict) or not all(map(_is_node, nodes.values())):
        return record
    branch = _branch(nodes, str(record.get("current_node")))
    messages = [_message(node["message"]) for node in branch]
    others = {key: value for key, value in record.items() if key != "mapping"}
    return {**others, "messages": [message for message in messages if message]}


def _is_node(node: object) -> bool:
    return isinstance(node, dict) and "message" in node and "parent" in node


def _branch(nodes: dict[str, Any], last: str) -> list[dict[str, Any]]:
    if last not in nodes:
        return list(nodes.values())
    upwards = {}
    while last in nodes and last not in upwards:
        upwards[last] = nodes[last]
        last = str(nodes[last]["parent"])
    return list(reversed(upwards.values()))


def _message(message: object) -> dict[str, object] | None:
    """Returns a message's role and content, or None if the message is hidden or is a tool call."""
    match message:
        case {"metadata": {"is_visually_hidden_from_conversation": True}}:
            return None
        case {"recipient": str(recipient)} if recipient != "all":
            return None
        case {"author": {"role": str(role)}, "content": {"parts": list(parts)}} if role != "tool":
            shown = [_without_markup(part) if isinstance(part, str) else part for part in parts]
            return {"role": role, "content": shown if role == "assistant" else parts}
    return None


def _without_markup(text: str) -> str:
    text = LINK.sub(r"\1", text)
    text = NAME.sub(lambda name: name[1].replace('\\"', '"'), text)
    return MARKUP.sub("", text)
