// The twin of tests/agents/model.py and tests/support/ledger.py.
import { execFileSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { getConfig } from "@langchain/langgraph";

const worker = Number(execFileSync("ps", ["-o", "ppid=", "-p", String(process.ppid)]));

export function ledger() {
  const name = createHash("sha256").update(getConfig().configurable.thread_id).digest("hex");
  const path = `${process.env.TEST_LEDGER}/${name.slice(0, 24)}`;
  return {
    note: (kind: string, details = {}) =>
      appendFileSync(
        path,
        `\n${JSON.stringify({ kind, pid: process.ppid, worker, ...details })}\t`,
      ),
    count: (kind: string) => readFileSync(path, "utf8").split(`{"kind":"${kind}"`).length - 1,
    isOpen: (gate: string) => existsSync(`${path}.${gate}`),
  };
}

export async function passGate(name: string) {
  const [book, { signal }] = [ledger(), getConfig()];
  book.note("at_gate", { name });
  while (!book.isOpen(name)) await sleep(10, null, { signal });
}

function checkLikeAProvider(messages) {
  let waiting = [];
  for (const message of messages) {
    if (message.type === "tool") {
      if (!waiting.includes(message.tool_call_id)) throw new Error("a result without a call");
      waiting.splice(waiting.indexOf(message.tool_call_id), 1);
    } else if (waiting.length) break;
    else waiting = (message.tool_calls ?? []).map((call) => call.id);
  }
  if (waiting.length) throw new Error(`calls without a result: ${waiting}`);
}

function turnFor(messages) {
  const asked = messages.findLastIndex((message) => message.type === "human");
  const { text } = messages[asked];
  const done = messages.slice(asked).filter((message) => message.type === "ai").length;
  return (text.startsWith("[[") ? JSON.parse(text) : [])[done] ?? ["ok"];
}

async function* perform(index: number, step) {
  if (typeof step === "string") {
    for (const content of step.match(/\s*\S+\s*/g) ?? []) yield await nextTurn({ content });
  } else if (step.think) yield { additional_kwargs: { reasoning_content: step.think } };
  else if (step.call) {
    const [id, text] = [step.id ?? `call_${randomUUID().slice(0, 8)}`, JSON.stringify(step.args)];
    yield { tool_call_chunks: [{ index, id, name: step.call }] };
    for (const args of [text.slice(0, text.length / 2), text.slice(text.length / 2)]) {
      yield { tool_call_chunks: [{ index, args }] };
    }
  } else if (step.chunk) yield { tool_call_chunks: [step.chunk] };
  else if ("tokens" in step) {
    for (let n = 0; n < step.tokens; n++) {
      await (step.pause ? sleep(step.pause * 1000) : nextTurn());
      yield { content: `${n} `.padStart(step.size, "x") };
    }
  } else if (step.gate) await passGate(step.gate);
  else if (step.fail) throw new Error(step.fail);
  else if (step.fail_once) {
    ledger().note(step.fail_once);
    if (ledger().count(step.fail_once) === 1) throw new Error(step.fail_once);
  } else if (step.busy) {
    ledger().note("busy");
    const about = { status: step.status ?? 429, headers: { "retry-after": step.after ?? "0.05" } };
    if (ledger().count("busy") <= step.busy) {
      throw Object.assign(new Error(step.text ?? "busy"), about);
    }
  } else if (step.die) process.kill(process.pid, "SIGKILL");
  else throw new Error(`unknown step ${JSON.stringify(step)}`);
}

export class Scripted extends BaseChatModel {
  constructor(private tools = []) {
    super({});
  }

  _llmType() {
    return "scripted";
  }

  getLsParams = () => ({ ls_provider: "test", ls_model_name: "scripted", ls_model_type: "chat" });
  bindTools = (tools) => new Scripted(tools.map((tool) => tool.function ?? tool.name));

  async _generate(messages, options, manager) {
    let whole: ChatGenerationChunk;
    for await (const chunk of this._streamResponseChunks(messages, options, manager)) {
      whole = whole?.concat(chunk) ?? chunk;
    }
    return { generations: [whole] };
  }

  async *_streamResponseChunks(messages, _, manager) {
    checkLikeAProvider(messages);
    const shown = messages.filter((message) => message.type !== "system");
    ledger().note("model", {
      messages: shown.map(({ id, type, content }) => ({ id, type, content })),
      system: messages[0].type === "system" ? messages[0].text.slice(-500) : null,
      tools: this.tools,
    });
    async function* all() {
      for (const [index, step] of turnFor(messages).entries()) yield* perform(index, step);
      const usage_metadata = { input_tokens: 10, output_tokens: 2, total_tokens: 12 };
      yield {
        usage_metadata,
        response_metadata: { model_provider: "test", model_name: "scripted" },
      };
    }
    for await (const fields of all()) {
      const message = new AIMessageChunk({ content: "", ...fields });
      const chunk = new ChatGenerationChunk({ message, text: fields.content ?? "" });
      yield chunk;
      await manager?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, {
        chunk,
      });
    }
  }
}
