"""The real ChatAnthropic and ChatOpenAI classes, in a project as LangChain's guide lays it out."""

import asyncio
import json
import math
from contextlib import asynccontextmanager
from functools import partial

import pytest

from tests.support.processes import ROOT, eventually
from tests.support.providers import SIGNATURE, Providers
from tests.support.script import of_type, said, tool_result
from tests.support.stack import Stack

AGENT = '''
from deepagents import create_deep_agent
from langchain_openai import ChatOpenAI
from runwire_worker.middleware import FrontendMiddleware


def get_weather(city: str) -> str:
    """Get the weather for a city."""
    return f"Sunny in {city}"


agent = create_deep_agent(
    model="anthropic:claude-sonnet-4-6",
    tools=[get_weather],
    system_prompt="You are a helpful assistant",
)
chat = ChatOpenAI(model="gpt-5", use_responses_api=False, stream_usage=True)
completions = create_deep_agent(model=chat, tools=[get_weather])
newer = ChatOpenAI(model="gpt-5", use_responses_api=True)
responses = create_deep_agent(model=newer, tools=[get_weather])
front_agent, front_completions, front_responses = (
    create_deep_agent(model=model, middleware=[FrontendMiddleware()])
    for model in ("anthropic:claude-sonnet-4-6", chat, newer)
)
'''
JAVASCRIPT_AGENT = """
import { ChatOpenAI } from "@langchain/openai";
import { frontendMiddleware } from "@runwire/client/agent";
import { createDeepAgent } from "deepagents";
import { tool } from "langchain";
import { z } from "zod";

const getWeather = tool(({ city }) => `Sunny in ${city}`, {
  name: "get_weather",
  description: "Get the weather for a city.",
  schema: z.object({ city: z.string() }),
});
const models = [
  "anthropic:claude-sonnet-4-6",
  new ChatOpenAI({ model: "gpt-5", useResponsesApi: false }),
  new ChatOpenAI({ model: "gpt-5", useResponsesApi: true }),
];
export const [agent, completions, responses] = models.map((model) =>
  createDeepAgent({ model, tools: [getWeather], systemPrompt: "You are a helpful assistant" }),
);
export const [front_agent, front_completions, front_responses] = models.map((model) =>
  createDeepAgent({ model, middleware: [frontendMiddleware()] }),
);
"""
NAMES = ("agent", "completions", "responses")


@asynccontextmanager
async def guide_project(folder, node, file_name, source):
    """Serve the file's six agents, against local servers that stand in for the providers."""
    async with Providers() as providers, Stack(folder, node) as stack:
        (folder / file_name).write_text(source)
        graphs = {n: f"./{file_name}:{n}" for name in NAMES for n in (name, f"front_{name}")}
        config = {"dependencies": ["."], "graphs": graphs, "env": ".env"}
        (folder / "langgraph.json").write_text(json.dumps(config))
        (folder / ".env").write_text("ANTHROPIC_API_KEY=from-dotenv\nOPENAI_API_KEY=from-dotenv\n")
        # In the environment, which wins over the file: no test may reach a real provider.
        urls = dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), providers.url)
        urls |= dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), providers.url + "/v1")
        await stack.start(workers=0)
        await stack.add_worker("langgraph.json", cwd=folder, env=urls)
        yield stack, providers


@pytest.fixture(scope="module")
async def python_project(tmp_path_factory, node):
    async with guide_project(tmp_path_factory.mktemp("guide"), node, "agent.py", AGENT) as project:
        yield project


@pytest.fixture(scope="module")
async def javascript_project(tmp_path_factory, node):
    folder = tmp_path_factory.mktemp("guide")
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "node_modules").symlink_to(ROOT / "tests/js/node_modules")
    async with guide_project(folder, node, "agent.ts", JAVASCRIPT_AGENT) as project:
        yield project


@pytest.fixture
def served(request, language):
    return request.getfixturevalue(f"{language}_project")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.both_languages
async def test_text_thinking_parallel_calls_and_usage(served, official, name):
    stack, providers = served
    thread = stack.thread(name)
    tab = thread.tab()
    run = await tab.run("Weather in Oslo and Lima?")
    assert run.outcome == "success", stack.logs()
    assert "from-dotenv" in str(providers.requests[-1]["headers"])
    assert said(run.messages) == ["Checking both.", "Both sunny."]
    assert said(run.messages, "reasoning") == ([] if name == "completions" else ["Two cities."])
    assert sorted(said(run.messages, "tool")) == ["Sunny in Lima", "Sunny in Oslo"]
    calls = [c["function"] for m in run.messages for c in m.get("toolCalls", ())]
    assert [json.loads(c["arguments"])["city"] for c in calls] == ["Oslo", "Lima"]
    assert not of_type(run.events, "MESSAGES_SNAPSHOT")
    [usage] = run.events[-1]["usage"]
    assert usage["provider"] == ("anthropic" if name == "agent" else "openai")
    counts = [usage[f"{kind}Tokens"] for kind in ("input", "output", "total", "cachedInput")]
    assert counts == [56, 18, 74, 10]
    await thread.agrees(run)


@pytest.mark.parametrize("name", ["agent", "responses"])
@pytest.mark.both_languages
async def test_reasoning_is_shown_once_and_its_signature_goes_back(served, official, name):
    stack, providers = served
    tab = stack.thread(name).tab()
    await tab.run("first")
    run = await tab.run("second")
    assert said(run.messages, "reasoning") == ["Two cities."] * 2
    asked = providers.requests[-2]
    history = json.dumps(asked.get("messages") or asked["input"])
    assert history.count(SIGNATURE) == history.count("Two cities.") == 1
    assert SIGNATURE not in json.dumps(run.events)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.both_languages
async def test_frontend_tools_context_and_attachments(served, official, name):
    stack, providers = served
    tab = stack.thread(f"front_{name}").tab()
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"name": "get_weather", "description": "In the browser.", "parameters": schema}]
    parts = [
        {"type": kind, "source": {"type": "data", "value": data, "mimeType": mime_type}}
        | {"metadata": {"filename": "a.pdf"}}
        for kind, data, mime_type in (
            ("image", "aW1n", "image/png"),
            ("document", "cGRm", "application/pdf"),
        )
    ]
    asked = await tab.run(parts, tools=tools, context=[{"description": "Page", "value": "cart"}])
    sent = json.dumps(providers.requests[-1], default=str)
    assert all(text in sent for text in ("In the browser.", "Page:\\ncart", "aW1n", "cGRm"))
    first, second = asked.events[-1]["outcome"]["pendingToolCallIds"]
    run = await tab.run(add=[tool_result(first, "Rain")], tools=tools)
    sent = json.dumps(providers.requests[-1], default=str)
    assert "Rain" in sent and sent.count(first) == sent.count(second) == 2
    assert said(run.messages) == ["Checking both.", "Both sunny."]


def refusal(status, kind, code=None):
    return status, {"type": "error", "error": {"type": kind, "code": code, "message": "Not now."}}


@pytest.fixture
def limited(served):
    yield served
    served[1].at_once, served[1].refusal = math.inf, None


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.both_languages
@pytest.mark.parametrize(
    ("name", "runs", "error"),
    [
        ("agent", 100, refusal(429, "rate_limit_error")),
        ("agent", 12, refusal(529, "overloaded_error")),
        ("agent", 12, refusal(200, "overloaded_error")),
        ("completions", 100, refusal(429, "requests", "rate_limit_exceeded")),
        ("responses", 12, refusal(503, "server_error")),
    ],
)
async def test_all_runs_finish_on_a_provider_that_takes_three_at_once(limited, name, runs, error):
    stack, providers = limited
    providers.at_once, providers.refusal = 3, error
    threads = [stack.thread(name) for _ in range(runs)]
    await asyncio.gather(*(thread.submit("Weather?") for thread in threads))
    for thread in threads:
        await eventually(partial(has_ended, thread), 300)
        assert said((await thread.get())["messages"]) == ["Checking both.", "Both sunny."]


async def has_ended(thread):
    return "endedAt" in (await thread.get())["runs"][0]


@pytest.mark.both_languages
async def test_a_spent_quota_fails_at_once(limited):
    stack, providers = limited
    providers.at_once, providers.refusal = 0, refusal(429, *["insufficient_quota"] * 2)
    run = await stack.thread("completions").run("Weather?")
    assert run.outcome == "agent_error" and "runwire.waiting" not in str(run.events)
