"""The official A2A client, on one context."""

import uuid
from contextlib import asynccontextmanager

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict, ParseDict


@asynccontextmanager
async def a2a_client(stack, agent="deep", edge=0, *, streaming=False):
    async with httpx.AsyncClient(headers=stack.headers, timeout=60) as http:
        config = ClientConfig(httpx_client=http, streaming=streaming)
        yield await create_client(f"{stack.edges[edge].url}/a2a/{agent}", config)


def message(*parts, configuration=None, metadata=None, **fields):
    """A part that is a string is text."""
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    sent = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **fields}
    request = {"message": sent, "configuration": configuration, "metadata": metadata}
    return ParseDict(request, a2a.SendMessageRequest())


async def sent(client, *parts, **fields):
    """The task, as a client holds it once it has read the whole response."""
    return await folded(client.send_message(message(*parts, **fields)))


async def started(client, *parts, configuration=None, **fields):
    at_once = {"returnImmediately": True, **(configuration or {})}
    return await sent(client, *parts, configuration=at_once, **fields)


async def folded(responses):
    task, artifacts = None, {}
    async for response in responses:
        if response.HasField("task"):
            task = response.task
            artifacts = {artifact.artifact_id: artifact for artifact in task.artifacts}
        elif response.HasField("status_update"):
            task.status.CopyFrom(response.status_update.status)
        elif (update := response.artifact_update).append:
            artifacts[update.artifact.artifact_id].parts.extend(update.artifact.parts)
        else:
            artifacts[update.artifact.artifact_id] = update.artifact
    return a2a.Task(
        id=task.id,
        context_id=task.context_id,
        status=task.status,
        history=task.history,
        artifacts=artifacts.values(),
    )


def state(task):
    return a2a.TaskState.Name(task.status.state).removeprefix("TASK_STATE_")


def replies(task):
    texts = ("".join(part.text for part in a.parts) for a in task.artifacts if a.name == "reply")
    return list(filter(None, texts))


def asked(task):
    return MessageToDict(task.status.message.parts[-1].data)["interrupts"]
