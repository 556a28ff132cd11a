"""What holds for the state keys of a graph in either language."""

from runwire_worker.graphs.langgraph.copilotkit import INPUT_KEYS

# Deep Agents save a file that has no text content, and then fail every run that reads it.
FILES_SCHEMA = {
    "type": "object",
    "additionalProperties": {
        "type": "object",
        "required": ["content"],
        "properties": {"content": {"type": "string"}, "encoding": {"enum": ["utf-8", "base64"]}},
    },
}


def is_for_clients(key: str) -> bool:
    """Whether a key is a part of the AG-UI state, which has neither messages nor private keys."""
    return key not in ("messages", *INPUT_KEYS) and not key.startswith("_")
