"""ChatGPT's export, in which a conversation is a tree: each edit or retry makes a branch."""

from typing import Any


def with_messages(record: object) -> object:
    """Gives an exported conversation a list of `messages`. Any other record stays as it is."""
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
    """Returns the nodes from the root to `last`, or all of them if there is no such node."""
    if last not in nodes:
        return list(nodes.values())
    upwards = {}
    while last in nodes and last not in upwards:
        upwards[last] = nodes[last]
        last = str(nodes[last]["parent"])
    return list(reversed(upwards.values()))


def _message(message: object) -> dict[str, object] | None:
    """Returns a turn that the chat showed, and None for tool calls, thoughts and the like."""
    match message:
        case {"metadata": {"is_visually_hidden_from_conversation": True}}:
            return None
        case {"recipient": str(recipient)} if recipient != "all":
            return None
        case {"author": {"role": str(role)}, "content": {"parts": list(parts)}} if role != "tool":
            return {"role": role, "content": parts}
    return None
