// Builds a plan's graph in JavaScript. `graphs.py` is its twin.
import { setTimeout as sleep } from "node:timers/promises";

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import * as lg from "@langchain/langgraph";
import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";

const State = lg.Annotation.Root({
  ...lg.MessagesAnnotation.spec,
  log: lg.Annotation({ reducer: (old, added) => old.concat(added), default: () => [] }),
  value: lg.Annotation(),
});
const ODD_VALUES = [Number.NaN, 2 ** 53, 1.5, "\u2603\n", [], null, { 1: "one" }, [[null]], false];
const QUESTIONS = ["Sure?", { about: ["a", 1] }, 0, ["x"]];
const TOOLS = ["look", "gated"].map((name) =>
  tool(({ key }) => `${name} ${key}`, {
    name,
    description: name,
    schema: { type: "object", properties: { key: { type: "string" } } },
  }),
);

class Deterministic extends BaseChatModel {
  constructor(label, call) {
    super({});
    Object.assign(this, { label, toolName: call });
  }
  _llmType() {
    return "deterministic";
  }
  bindTools() {
    return this;
  }
  async *_streamResponseChunks(messages, _options, manager) {
    const key = `${this.label}-${messages.length}`;
    const call = { index: 0, id: key, name: this.toolName, args: JSON.stringify({ key }) };
    const calls = this.toolName && messages.at(-1)?.type !== "tool";
    const last = calls ? [{ content: "", tool_call_chunks: [call] }] : [];
    for (const fields of [{ content: "from " }, { content: key }, ...last]) {
      const message = new AIMessageChunk(fields);
      const chunk = new ChatGenerationChunk({ message, text: fields.content });
      yield chunk;
      await manager?.handleLLMNewToken(chunk.text, ...Array(4).fill(undefined), { chunk });
    }
  }
  async _generate(...given) {
    let whole;
    for await (const chunk of this._streamResponseChunks(...given)) {
      whole = whole?.concat(chunk) ?? chunk;
    }
    return { generations: [whole] };
  }
}

async function obey(order) {
  if (order === "fail") throw new RangeError("as planned");
  if (order !== "wait") return;
  const { writer, signal } = lg.getConfig();
  writer("waiting");
  await sleep(60_000, null, { signal });
}

async function begin(state) {
  await obey(state.messages.at(-1)?.text);
  return { log: ["begin"] };
}

const NODES = {
  note: (block) => (state, config) => {
    config.writer?.({ at: block.name });
    return { log: [[block.name, state.value ?? null]] };
  },
  speak: (block) => async (state) => ({
    messages: [await new Deterministic(block.name).invoke(state.messages)],
  }),
  ask: (block) => () => ({ log: [lg.interrupt(QUESTIONS[block.variant % QUESTIONS.length])] }),
  odd: (block) => () => ({ value: ODD_VALUES[block.variant % ODD_VALUES.length] }),
  settings: () => (_, config) => ({
    log: [[config.configurable.flavour ?? null, config.configurable.size ?? null]],
  }),
  agent(block) {
    const call = [undefined, "look", "gated"][block.variant % 3];
    const approvals = humanInTheLoopMiddleware({ interruptOn: { gated: true } });
    const middleware = call === "gated" ? [approvals] : [];
    return createAgent({ model: new Deterministic(block.name, call), tools: TOOLS, middleware })
      .graph;
  },
  subgraph: (block) => chain(block),
};

function add(graph, last, block) {
  const { kind, name } = block;
  if (kind === "pair") {
    const sides = [`${name}_left`, `${name}_right`];
    for (const [variant, side] of sides.entries()) {
      graph.addNode(side, NODES.ask({ variant })).addEdge(last, side);
    }
    graph.addNode(name, NODES.note(block)).addEdge(sides, name);
  } else if (kind === "send") {
    const sends = () => [1, 2].map((value) => new lg.Send(name, { value }));
    graph.addNode(name, NODES.note(block)).addConditionalEdges(last, sends, [name]);
  } else graph.addNode(name, NODES[kind](block)).addEdge(last, name);
  return name;
}

function chain(plan, first) {
  const graph = new lg.StateGraph(State);
  let last = first ? "begin" : lg.START;
  if (first) graph.addNode(last, first).addEdge(lg.START, last);
  for (const block of plan.blocks) last = add(graph, last, block);
  return graph.compile({ interruptBefore: plan.before, interruptAfter: plan.after });
}

function workflow(plan) {
  const draft = lg.task("draft", async (text) => {
    await obey(text);
    return text.toUpperCase();
  });
  return lg.entrypoint("write", async (given) => {
    const text = await draft(given.messages.at(-1).content);
    return { log: [text, plan.asks ? lg.interrupt(text) : null, !lg.getPreviousState()] };
  });
}

export function build(plan) {
  if (plan.root === "entrypoint") return workflow(plan);
  if (plan.root === "graph") return chain(plan, begin);
  return (config) => {
    const isSour = config.configurable?.flavour === "sour";
    const last = isSour ? [{ kind: "ask", name: "taste", variant: 0 }] : [];
    return chain({ ...plan, blocks: [...plan.blocks, ...last] }, begin);
  };
}
