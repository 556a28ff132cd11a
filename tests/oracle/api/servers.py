"""One project of generated graphs, served by Runwire and by the reference."""

import json
import os
import shutil
from pathlib import Path

import httpx

from tests.support.processes import ROOT, Process, eventually, free_port

_HERE = Path(__file__).parent
_OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LOG_LEVEL": "error",
}


def write_project(folder, plans, language, references):
    """`plans` is by seed. Each server needs a folder of its own, and writes there."""
    folder.mkdir()
    names = {f"seed_{seed}": plan for seed, plan in plans.items()}
    if language == "python":
        file, project = "served.py", {"dependencies": ["."]}
        # The reference runs this file once for each graph, so they are built in another.
        built = ["from tests.oracle.api.graphs import build, echo"]
        built += [f"{name} = build({plan!r})" for name, plan in names.items()]
        (folder / "built.py").write_text("\n".join(built))
        lines = ["from built import *"]
        names["echo"] = None
    else:
        file, project = "served.mjs", {"node_version": "20"}
        lines = ['import { build } from "./graphs.mjs";']
        lines += [f"export const {n} = build({json.dumps(plan)});" for n, plan in names.items()]
        shutil.copy(_HERE / "graphs.mjs", folder)
        shutil.copy(references / "package.json", folder)
        (folder / "node_modules").symlink_to(references / "node_modules")
    (folder / file).write_text("\n".join(lines))
    project["graphs"] = {name: f"./{file}:{name}" for name in names}
    (folder / "langgraph.json").write_text(json.dumps(project))
    return folder


def start_reference(folder, language, references):
    if language == "python":
        command = [references / "bin/langgraph", "dev", "--allow-blocking", "--no-reload"]
        command += ["--n-jobs-per-worker", "60", "--server-log-level", "error"]
    else:
        command = [references / "node_modules/.bin/langgraphjs", "dev", "--no-reload"]
        command += ["--n-jobs-per-worker", "60"]
    return _start(folder, [*command, "--no-browser", "--host", "127.0.0.1"], [ROOT])


def start_runwire(folder, python, source):
    """`source` is the checkout whose release is judged."""
    command = [python, "-P", "-m", "runwire_cli", "dev", "langgraph.json"]
    return _start(folder, command, [source / "shared", source / "services", ROOT])


def _start(folder, command, paths):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = {"PYTHONPATH": os.pathsep.join(map(str, [*paths, folder])), "ORACLE_URL": url}
    env |= _OFFLINE | {"TEST_LEDGER": str(folder)}
    server = Process(folder.parent, [*command, "--port", port], env, cwd=folder)
    server.url = url
    return server


async def until_it_serves(server, graph):
    async def serves():
        assert server.popen.poll() is None, server.output
        try:
            found = await http.post("/assistants/search", json={"graph_id": graph})
        except httpx.TransportError:
            return False
        return found.is_success and found.json()

    async with httpx.AsyncClient(base_url=server.url) as http:
        await eventually(serves, 180)
