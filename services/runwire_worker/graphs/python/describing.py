"""Describes a Python graph as the LangGraph API does: its drawing, schemas and subgraphs."""

from collections.abc import Callable
from typing import Any

from langgraph.pregel import Pregel

from runwire.rpc.worker_queries import Describe
from runwire_worker.graphs.langgraph.internals import AnyPregel
from runwire_worker.graphs.python.state_schema import PythonSchema

Json = dict[str, Any]


async def describe_graph(graph: AnyPregel, name: str, query: Describe) -> Json:
    if query.what == "graph":
        return (await graph.aget_graph(xray=query.xray)).to_json()
    if query.what == "schemas":
        return _schemas(graph, name)
    subgraphs = graph.aget_subgraphs(namespace=query.namespace, recurse=query.recurse)
    return {ns: _schemas(inner, ns) async for ns, inner in subgraphs if isinstance(inner, Pregel)}


def _schemas(graph: AnyPregel, name: str) -> Json:
    def schema_of(make: Callable[[], Any]) -> Any:
        try:
            return make()
        except Exception:  # Not every type has a JSON Schema.
            return None

    def state() -> Json:
        schema, keys = PythonSchema(graph), graph.stream_channels_list
        return {"type": "object", "properties": {key: schema.json_schema(key) for key in keys}}

    context = schema_of(graph.get_context_jsonschema)
    return {
        "graph_id": name,
        "input_schema": schema_of(graph.get_input_jsonschema),
        "output_schema": schema_of(graph.get_output_jsonschema),
        "state_schema": schema_of(state),
        "config_schema": context,
        "context_schema": context,
    }
