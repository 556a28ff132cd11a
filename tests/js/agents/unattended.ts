// The twin of tests/agents/unattended.py.
import { setTimeout as sleep } from "node:timers/promises";

import { END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { createDeepAgent } from "deepagents";
import { tool } from "langchain";

import { tools } from "./graphs.js";
import { ledger, passGate, Scripted } from "./model.js";

const schema = { type: "object", properties: {} };

async function refunding({ gate }) {
  ledger().note("refund");
  if (gate) await passGate(gate);
  return "refunded";
}
const metadata = { at_most_once: true };
const refund = tool(refunding, { name: "refund", description: "Refunds.", schema, metadata });

async function spawning({ text, count = 1 }) {
  const [client, input] = [new Client(), { messages: [{ role: "user", content: text }] }];
  for (let n = 0; n < count; n++) {
    const { thread_id: id } = await client.threads.create();
    const refusal = await client.runs.create(id, "deep", { input }).then(() => "", String);
    if (refusal) return refusal;
    ledger().note("child", { id });
  }
  return "started";
}
const spawn = tool(spawning, { name: "spawn", description: "Spawns.", schema });

const subagents = [{ name: "helper", description: "Helps.", systemPrompt: "Help." }];
const common = { model: new Scripted(), tools: [...tools, refund, spawn], subagents };

export const deep = createDeepAgent({ ...common, interruptOn: { send: true, ask: true } });
export const gated_subagent = createDeepAgent({ ...common, interruptOn: { task: true } });

const speak = async ({ messages }) => ({ messages: [await new Scripted().invoke(messages)] });
const only = (name, node) =>
  new StateGraph(MessagesAnnotation).addNode(name, node).addEdge(START, name);
const cycling = () =>
  only("speak", speak).addConditionalEdges("speak", (s) => (s.messages.length > 5 ? END : "speak"));

export const cycle = cycling().compile();
export const unsaved = only("inner", cycling().compile({ checkpointer: false })).compile();
export const in_one_node = only("loop", async ({ messages }, { signal }) => {
  for (;;) {
    await new Scripted().invoke(messages).catch(() => {});
    await sleep(10, null, { signal });
  }
}).compile();

const near = { name: "near", description: "Works here.", graphId: "deep" };
export const manager = createDeepAgent({ model: new Scripted(), subagents: [near] });
