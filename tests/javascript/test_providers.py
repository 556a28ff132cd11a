"""The tests of tests/e2e/test_providers.py, with LangChain's JavaScript classes for the models."""

import pytest

from tests.e2e.test_providers import (  # noqa: F401
    guide_project,
    test_frontend_tools_context_and_attachments,
    test_reasoning_is_shown_once_and_its_signature_goes_back,
    test_text_thinking_parallel_calls_and_usage,
)
from tests.harness.processes import ROOT

AGENT = """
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


@pytest.fixture(scope="module")
async def served(tmp_path_factory, node):
    folder = tmp_path_factory.mktemp("guide")
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "node_modules").symlink_to(ROOT / "tests/js/node_modules")
    async with guide_project(folder, node, "agent.ts", AGENT) as project:
        yield project
