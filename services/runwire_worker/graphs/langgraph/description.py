"""Describes an agent for edges and their clients."""

from dataclasses import dataclass

from msgspec.structs import replace

from runwire.core.expiry import Ttl
from runwire.errors import SetupError, quote
from runwire.project.config import SerdeSection
from runwire.storage.catalog.agents import AgentInfo, Layout
from runwire_worker.graphs.interface import SUBAGENT_TOOL
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph.checkpoint_nodes import is_state_key
from runwire_worker.graphs.langgraph.language import CompiledGraph
from runwire_worker.graphs.langgraph.next_nodes import all_nodes
from runwire_worker.persistence.store.store import JetStreamStore

_CAPABILITIES = {
    "transport": {"streaming": True, "resumable": True},
    "multimodal": {"input": dict.fromkeys(("image", "audio", "video", "pdf", "file"), True)},
    "state": {"snapshots": True, "deltas": True, "persistentState": True},
    "reasoning": {"supported": True, "streaming": True},
    "humanInTheLoop": {
        "supported": True,
        "approvals": True,
        "interrupts": True,
        "approveWithEdits": True,
    },
}


@dataclass(frozen=True)
class About:
    """What is known of an agent apart from its graph."""

    name: str
    description: str = ""
    auth: str = ""
    code: str = ""
    """A digest of its project's source."""
    version: str = ""
    """The version that the operator gave it."""
    serde: SerdeSection | None = None
    ttl: Ttl | None = None


def describe(about: About, version: str, compiled: CompiledGraph | None) -> AgentInfo:
    identity = {"name": about.name, "type": "langgraph"}
    identity |= {"description": about.description} if about.description else {}
    info = AgentInfo(
        name=about.name,
        description=about.description,
        auth=about.auth,
        ttl=about.ttl,
        state={},
        tools=[],
        capabilities=_CAPABILITIES | {"identity": identity},
    )
    if compiled is None:
        return replace(info, provisional=True, open_input=True)
    schema, tools = compiled.schema, compiled.tools
    delegates, public = SUBAGENT_TOOL in tools, schema.public_keys.own or ()
    capabilities = info.capabilities | {
        "tools": {
            "supported": True,
            "parallelCalls": True,
            "clientProvided": compiled.shape.takes_frontend_tools,
        },
        "multiAgent": {"supported": delegates, "delegation": delegates},
    }
    if suggestions := compiled.metadata.get("suggestions"):
        capabilities["custom"] = {"suggestions": to_json(suggestions)}
    layout = Layout(
        version=version,
        keys=sorted(filter(is_state_key, schema.keys)),
        nodes=sorted(all_nodes(compiled)),
        gated=compiled.gated_tools(),
    )
    return replace(
        info,
        state={key: schema.json_schema(key) for key in public},
        input={key: schema.json_schema(key) for key in schema.input_keys if key not in public},
        settable=settable_keys(about.name, compiled),
        open_input=schema.is_whole,
        needs_message=schema.takes_messages and not schema.is_whole,
        tools=tools,
        has_own_store=not isinstance(compiled.store, JetStreamStore | None),
        layouts=[layout],
        capabilities=capabilities,
    )


def settable_keys(agent: str, compiled: CompiledGraph) -> list[str]:
    """The public keys that an AG-UI client may set: those of the input, and of `client_state`."""
    public, opened = (
        compiled.schema.public_keys.own or (),
        compiled.metadata.get("client_state") or [],
    )
    where = f"`client_state` in the metadata of {quote(agent)}"
    if not (isinstance(opened, list | tuple | set) and all(isinstance(key, str) for key in opened)):
        raise SetupError(f'{where} must be a list of state keys, such as ["todos"].')
    if unknown := set(opened).difference(public, compiled.schema.input_keys, ["messages"]):
        raise SetupError(f"{where} has {quote(min(unknown))}, which is no key that clients see.")
    return [key for key in public if key in opened or key in compiled.schema.input_keys]
