// The twin of bench/agent.py. With BARE_PORT it also serves the bare graph.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { MemorySaver } from "@langchain/langgraph";
import { createDeepAgent } from "deepagents";

class Counting extends BaseChatModel {
  _llmType() {
    return "counting";
  }

  bindTools() {
    return this;
  }

  _generate(): never {
    throw new Error("the benchmark streams");
  }

  async *_streamResponseChunks(messages, _, manager) {
    const [tokens, pause] = messages.at(-1).text.split(" ").map(Number);
    for (let n = 0; n < tokens; n++) {
      await (pause ? sleep(pause * 1000) : nextTurn());
      const text = `${n} `;
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk(text) });
      yield chunk;
      await manager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

export const bench = createDeepAgent({ model: new Counting({}) });

if (process.env.BARE_PORT) {
  const graph = createDeepAgent({ model: new Counting({}), checkpointer: new MemorySaver() });
  const tokens = { awaitHandlers: true, lc_prefer_streaming: true, handleLLMNewToken() {} };
  createServer(async (request, response) => {
    const query = new URL(request.url, "http://localhost").searchParams;
    const run = () =>
      graph.invoke(
        { messages: [query.get("prompt")] },
        { configurable: { thread_id: randomUUID() }, callbacks: [tokens] },
      );
    for (let wave = 0; wave < Number(query.get("waves")); wave++) {
      await Promise.all(Array.from({ length: Number(query.get("runs")) }, run));
    }
    response.setHeader("Content-Type", "application/json").end("[]");
  }).listen(Number(process.env.BARE_PORT), "127.0.0.1", () => console.log("listening"));
}
