"""What a model call is sent, as JSON. The parts that seldom change come first."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from runwire_worker.graphs.json_values import encode_json

# These describe a reply, or stay with the agent. No provider is sent them.
_NOT_SENT = ("response_metadata", "usage_metadata", "artifact", "tool_call_chunks")


def lane_of(metadata: Mapping[str, Any]) -> str:
    """A node makes its calls in one task after another, so the id of its own task is left out."""
    return str(metadata.get("langgraph_checkpoint_ns", "")).rpartition(":")[0]


def prompt_json(
    messages: list[BaseMessage], params: Mapping[str, Any], metadata: Mapping[str, Any]
) -> bytes:
    """`params` is what LangChain calls the invocation's parameters."""
    path = [task.partition(":")[0] for task in lane_of(metadata).split("|") if ":" in task]
    return encode_json(
        {
            "node": metadata.get("langgraph_node"),
            "path": [*path, metadata.get("langgraph_node")],
            "provider": metadata.get("ls_provider"),
            "model": metadata.get("ls_model_name"),
            "tools": params.get("tools") or [],
            "params": {k: v for k, v in params.items() if k != "tools" and v is not None},
            "messages": list(map(_as_sent, messages)),
        }
    )


def _as_sent(message: BaseMessage) -> dict[str, Any]:
    fields = {
        name: value for name, value in vars(message).items() if value and name not in _NOT_SENT
    }
    return {"type": message.type, "content": message.content} | fields
