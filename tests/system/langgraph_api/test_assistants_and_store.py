"""Assistants and the store, through the Python SDK."""

import asyncio
import json
import uuid

import pytest
from langgraph_sdk import errors

from tests.support.script import call, script
from tests.support.sdk import API, saying
from tests.support.stack import targets


async def test_every_graph_has_an_assistant(api, sdk):
    [assistant] = await sdk.assistants.search(graph_id="steps", limit=1)
    assert assistant["metadata"] == {"created_by": "system"}
    schemas = await sdk.assistants.get_schemas(assistant["assistant_id"])
    assert schemas["input_schema"]["properties"].keys() == {"trail", "asks", "fails"}
    drawing = await sdk.assistants.get_graph("steps")
    assert [node["id"] for node in drawing["nodes"]][1:4] == ["first", "inner", "last"]
    assert (await sdk.assistants.get_subgraphs(assistant["assistant_id"])).keys() == {"inner"}
    for path in ("/ok", "/info"):
        assert (await api.request("GET", api.edges[0].url + path)).status == 200


async def test_versions_and_context(sdk):
    made = await sdk.assistants.create("settings", context={"a": 1, "b": 1}, metadata={"x": 1})
    name = made["assistant_id"]

    async def seen(**options):
        values = await sdk.runs.wait(None, name, input={"trail": []}, **options)
        return json.loads(values["trail"][0])

    assert await seen(context={"b": 2}) == {"a": 1, "b": 2}
    changed = await sdk.assistants.update(name, context={"a": 3}, metadata={"y": 2})
    assert (changed["version"], changed["metadata"]) == (2, {"x": 1, "y": 2})
    assert await seen() == {"a": 3}
    assert [one["version"] for one in await sdk.assistants.get_versions(name)] == [2, 1]
    await sdk.assistants.set_latest(name, 1)
    assert await seen() == {"a": 1, "b": 1}
    assert (await sdk.assistants.search(graph_id="settings"))[0]["assistant_id"] == name
    assert await sdk.assistants.count(metadata={"x": 1}) == 1
    await sdk.assistants.delete(name)
    with pytest.raises(errors.NotFoundError):
        await sdk.runs.create(None, name)


async def test_the_store(sdk):
    await sdk.store.put_item(["users", "ann"], "tea", {"likes": True})
    await sdk.store.put_item(["users", "bob"], "tea", {"likes": False})
    assert (await sdk.store.get_item(["users", "ann"], "tea"))["value"] == {"likes": True}
    found = await sdk.store.search_items(["users"], filter={"likes": False})
    assert [item["namespace"] for item in found["items"]] == [["users", "bob"]]
    listed = await sdk.store.list_namespaces(prefix=["users"])
    assert listed["namespaces"] == [["users", "ann"], ["users", "bob"]]
    await sdk.store.delete_item(["users", "ann"], "tea")
    assert await sdk.store.get_item(["users", "ann"], "tea") is None


async def test_the_store_holds_the_files_of_a_store_backend(sdk):
    writes = script(call("write_file", file_path="/a.txt", content="kept"))
    await sdk.runs.wait(None, "filing", input=saying(writes))
    item = await sdk.store.get_item(["files"], "/a.txt")
    assert item["value"]["content"] == "kept"
    await sdk.store.put_item(["files"], "/b.txt", item["value"] | {"content": "given"})
    reads = saying(script(call("read_file", file_path="/b.txt")))
    assert "given" in (await sdk.runs.wait(None, "filing", input=reads))["messages"][2]["content"]


async def test_an_assistants_context_and_configurable_are_one(sdk):
    made = await sdk.assistants.create("settings", context={"model": "old", "gone": 1})
    name, new = made["assistant_id"], {"model": "new"}
    assert made["config"] == {"configurable": made["context"]}
    changed = await sdk.assistants.update(name, config={"configurable": new})
    assert (changed["context"], changed["config"]) == (new, {"configurable": new})
    seen = json.loads((await sdk.runs.wait(None, name, input={"trail": []}))["trail"][0])
    assert seen["model"] == "new" and "gone" not in seen
    newer = {"model": "newer"}
    for sent in ({"config": {"configurable": newer}, "context": new}, {"config": {"tags": ["t"]}}):
        assert (await sdk.assistants.update(name, **sent))["context"] == newer
    await sdk.assistants.delete(name)


async def test_ok_waits_for_a_graph(quick):
    await quick.start(workers=0, edge=API)
    url = quick.edges[0].url + "/ok"
    assert (await quick.request("GET", url)).status == 503
    await quick.add_worker(*targets("plain"))
    assert (await quick.request("GET", url)).status == 200


async def test_of_writes_that_name_the_same_version_of_an_item_one_counts(api, sdk):
    where = {"namespace": [str(uuid.uuid4())], "key": "k"}
    await sdk.store.put_item(*where.values(), {"by": "first"})
    seen = (await sdk.store.get_item(*where.values()))["updated_at"]

    async def write(method, edge=0, version=seen, **rest):
        url, headers = f"{api.edges[edge].url}/store/items", {"If-Match": f'"{version}"'}
        return (await api.request(method, url, headers, json=where | rest)).status

    statuses = await asyncio.gather(*(write("PUT", n % 2, value={"by": n}) for n in range(10)))
    assert sorted(statuses) == [204] + [412] * 9
    assert (await write("DELETE"), await write("DELETE", version="soon")) == (412, 422)
    item = await sdk.store.get_item(*where.values())
    assert item["value"] == {"by": statuses.index(204)}
    assert await write("DELETE", version=item["updated_at"]) == 204
    assert await write("PUT", version=item["updated_at"], value={}) == 412
