// The twins of tests/agents/tools.py and of some graphs in tests/agents.
import { Annotation, interrupt, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { frontendMiddleware, idempotencyKey } from "@runwire/client/agent";
import { createDeepAgent } from "deepagents";
import { createAgent, todoListMiddleware, tool } from "langchain";

import { ledger, passGate, Scripted } from "./model.js";

const BODIES = {
  echo({ text }) {
    ledger().note("echo", { text, key: idempotencyKey() });
    return text;
  },
  async wait({ gate }) {
    const book = ledger();
    book.note("wait", { gate, key: idempotencyKey() });
    await passGate(gate).catch((error) => {
      book.note("cancelled", { gate, at: Date.now() / 1000 });
      throw error;
    });
    return `passed ${gate}`;
  },
  block({ seconds }) {
    ledger().note("block");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000);
    return "blocked";
  },
  async send({ to, gate }) {
    ledger().note("send", { to, key: idempotencyKey() });
    if (gate) await passGate(gate);
    return `sent to ${to}`;
  },
  pay({ amount }) {
    ledger().note("pay", { amount });
    return "paid";
  },
  async ask({ questions, gate }) {
    const answers = [];
    for (const question of questions) {
      answers.push(interrupt(question));
      if (gate) await passGate(gate);
    }
    ledger().note("answered", { answers });
    // As Python writes it.
    const words = { '"': "'", ":": ": ", ",": ", ", true: "True", null: "None" };
    return JSON.stringify(answers).replace(/[":,]|true|null/g, (word) => words[word]);
  },
  async explode({ gate }) {
    if (gate) await passGate(gate);
    throw new Error("secret sk-12345");
  },
  async memory({ key, text }, { store }) {
    if (text) await store.put(["notes"], key, { text });
    const [found] = await store.search(["notes"], {
      filter: { text: (await store.get(["notes"], key)).value.text },
    });
    return found.value.text;
  },
  context: (_, runtime) => JSON.stringify(runtime.context),
  careless(_, { store }) {
    const book = ledger();
    console.log("from the tool");
    Promise.reject(new Error("forgotten"));
    setTimeout(() => {
      store.put(["late"], "key", {}).catch(() => {});
      book.note("late");
    }, 1500);
    return "done";
  },
};
export const tools = Object.entries(BODIES).map(([name, body]) =>
  tool(body, { name, description: name, schema: { type: "object", properties: {} } }),
);

const gated = { send: true, pay: { allowedDecisions: ["approve", "reject"] } };
const interruptOn = process.env.TEST_UNGATED ? { pay: true } : gated;
const helper = { name: "helper", description: "Helps.", systemPrompt: "Help." };
const common = { model: new Scripted(), tools, interruptOn, subagents: [helper] };
const lead = { name: "lead", description: "Leads.", runnable: createDeepAgent(common) };

export const deep = createDeepAgent({
  ...common,
  systemPrompt: "SECRET PROMPT",
  middleware: [todoListMiddleware()],
  subagents: [helper, lead],
  checkpointer: new MemorySaver(),
});

export const front = async () =>
  createDeepAgent({
    ...common,
    systemPrompt: "SECRET PROMPT",
    middleware: [todoListMiddleware(), frontendMiddleware()],
  });

export const plain = Promise.resolve(createAgent({ model: new Scripted(), tools }));

const trail = Annotation({ reducer: (a, b) => [...a, ...b], default: () => [] });

export const configured = (config) =>
  new StateGraph(Annotation.Root({ trail }))
    .addNode("only", () => ({ trail: [config.configurable.thread_id] }))
    .addEdge(START, "only");
