// Run `npm install`, set ANTHROPIC_API_KEY, and then `runwire dev` in this folder.
import { createDeepAgent } from "deepagents";
import { tool } from "langchain";
import { z } from "zod";

const publish = tool(({ title }) => `Pretended to publish "${title}".`, {
  name: "publish",
  description: "Publish a finished report.",
  schema: z.object({ title: z.string() }),
});

export const agent = createDeepAgent({
  model: "anthropic:claude-sonnet-4-6",
  systemPrompt: "Write a short report into a file, and then publish it.",
  tools: [publish],
  interruptOn: { publish: true },
});
