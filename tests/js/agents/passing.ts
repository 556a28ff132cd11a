// Graphs that use what LangGraph's own server gives to JavaScript.
import { Annotation, entrypoint, interrupt, START, StateGraph, task } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { getLogger } from "@langchain/langgraph-sdk/logging";

const logger = getLogger();
// All runs share this client, and their requests wait in its queue.
const client = new Client({ callerOptions: { maxConcurrency: 1 } });

const Notes = Annotation.Root({
  notes: Annotation({ reducer: (old, added) => old.concat(added), default: () => [] }),
  given: Annotation(),
});

function together(nodes) {
  const graph = new StateGraph(Notes);
  for (const [name, node] of Object.entries(nodes)) graph.addNode(name, node).addEdge(START, name);
  return graph.compile();
}

export const pair = together({
  a: () => ({ notes: [interrupt("a")] }),
  b: () => ({ notes: [interrupt("b")] }),
});

export const sifting = together({
  async sift({ given }, { store }) {
    for (const size of [1, 2, 3]) await store.put(["sizes"], `${size}`, { size });
    const found = await store.search(["sizes"], { filter: { size: given } });
    logger.info("sifted", { found: found.length });
    return { notes: found.map((item) => item.key).sort() };
  },
});

export const calling = together({
  async call() {
    const searches = Array.from({ length: 10 }, () => client.threads.search());
    const notes = (await Promise.all(searches)).flat().map((thread) => thread.thread_id);
    let given = null;
    for await (const { data } of client.runs.stream(null, "sifting", { input: { given: 2 } })) {
      given = data.notes;
    }
    return { notes, given };
  },
});

export const nested = together({
  inner: new StateGraph(Notes)
    .addNode("ask", (_, { writer }) => {
      writer("asking");
      return { notes: [interrupt("inner")] };
    })
    .addNode("last", () => ({ notes: ["last"] }))
    .addEdge(START, "ask")
    .addConditionalEdges("ask", () => "last")
    .compile({ interruptAfter: ["ask"] }),
});

export const workflow = entrypoint("workflow", (given) => task("double", (n) => 2 * n)(given.n));

export const old = { channels: {}, getState() {} };
