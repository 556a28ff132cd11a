// LangGraph's JS SDK and both `useStream` hooks. It plays the steps in its argument, one by one,
// and prints what the client holds after each.
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createElement } from "react";
import renderer from "react-test-renderer";

const { client: kind, url, agent, threadId, steps, options = {} } = JSON.parse(process.argv[2]);
const pause = () => sleep(10);
const saying = (text) => ({ messages: [{ type: "human", content: text }] });
const plain = (messages = []) => messages.map(({ type, content }) => ({ type, content }));

async function until(condition, describe = () => "") {
  for (const deadline = Date.now() + 20_000; !condition(); await pause()) {
    if (Date.now() > deadline) throw new Error(`Timed out: ${condition} ${describe()}`);
  }
}

async function sdk() {
  const { Client } = await import("@langchain/langgraph-sdk");
  const client = new Client({ apiUrl: url });
  return async ({ say, resume }) => {
    const given = say ? { input: saying(say) } : { command: { resume } };
    const streamMode = ["values", "messages-tuple"];
    let values, error;
    for await (const part of client.runs.stream(threadId, agent, { ...given, streamMode })) {
      if (part.event === "values") values = part.data;
      if (part.event === "error") error = part.data.message;
    }
    return { messages: plain(values.messages), asks: values.__interrupt__?.[0].value, error };
  };
}

// `@langchain/react` reads a thread over two connections, and returns when either sees a run's end.
// If a command goes out before the one with the content has seen it too, the hook later takes one
// run's end for the next run's. This gives a check that the content has caught up.
function watchRunEnds() {
  const last = { content: 0, lifecycle: 0 };
  const send = globalThis.fetch;
  globalThis.fetch = async (target, init) => {
    const response = await send(target, init);
    if (!response.ok || !String(target).endsWith("/stream/events")) return response;
    const connection = JSON.parse(init.body).channels.includes("values") ? "content" : "lifecycle";
    const lines = createInterface({ input: Readable.fromWeb(response.clone().body) });
    lines.on("error", () => {}); // The hook reconnects when a test kills its edge.
    lines.on("line", (line) => {
      if (!line.startsWith("data:")) return;
      const { method, params, seq } = JSON.parse(line.slice(5));
      if (method === "lifecycle" && !params.namespace.length && params.data.event !== "running") {
        last[connection] = Math.max(last[connection], seq);
      }
    });
    return response;
  };
  return () => last.content >= last.lifecycle;
}

async function hook(module, answer) {
  const contentHasCaughtUp = watchRunEnds();
  const { useStream } = await import(module);
  const kept = new Map();
  const storage = {
    getItem: (key) => kept.get(key) ?? null,
    setItem: (key, value) => kept.set(key, value),
    removeItem: (key) => kept.delete(key),
  };
  globalThis.window = { sessionStorage: storage, addEventListener() {}, removeEventListener() {} };
  let stream, page;
  const tools = [];
  const onToolEvent = ({ event, name }) => tools.push(`${event} ${name}`);
  function Page() {
    stream = useStream({ apiUrl: url, assistantId: agent, threadId, onToolEvent, ...options });
    stream.messages; // The first hook asks only for the stream modes that a page reads.
    return null;
  }
  const hasText = (text) =>
    stream.messages.some((m) => m.type === "ai" && JSON.stringify(m.content).includes(text));
  const held = () => JSON.stringify([plain(stream.messages), stream.isLoading, stream.error]);
  async function mount() {
    page?.unmount();
    stream = undefined;
    page = renderer.create(createElement(Page));
    await until(() => stream);
    await pause();
    await until(() => !stream.isThreadLoading);
  }
  await mount();
  return async ({ say, resume, edit, reload, stopAt, leaveAt, ends }) => {
    if (reload) {
      await mount();
      console.log("RELOADED");
    }
    let running;
    if (edit) {
      const asked = stream.messages.findLast((message) => message.type === "human");
      const checkpoint = stream.getMessagesMetadata(asked).firstSeenState.parent_checkpoint;
      running = stream.submit(saying(edit), { checkpoint });
    } else if (say) running = stream.submit(saying(say));
    else if (resume) running = answer(stream, resume);
    if (stopAt ?? leaveAt) {
      await until(() => hasText(stopAt ?? leaveAt), held);
      if (leaveAt) return {};
      // The hook can cancel only once it has the run's id, and does not wait for its request.
      await sleep(1000);
      await stream.stop();
      await sleep(1000);
    }
    await running;
    if (ends) await until(() => hasText(ends), held);
    await pause();
    await until(() => !stream.isLoading && contentHasCaughtUp(), held);
    const last = stream.messages.findLast((message) => message.type === "human");
    const branches = stream.getMessagesMetadata?.(last)?.branchOptions?.length;
    const error = stream.error?.message ?? stream.error;
    const asks = stream.interrupt?.value;
    return { messages: plain(stream.messages), asks, error, branches, tools };
  };
}

const CLIENTS = {
  sdk,
  hook: () =>
    hook("@langchain/langgraph-sdk/react", (stream, resume) =>
      stream.submit(undefined, { command: { resume } }),
    ),
  react: () => hook("@langchain/react", (stream, resume) => stream.respond(resume)),
};

const play = await CLIENTS[kind]();
for (const step of steps) console.log(`HELD ${JSON.stringify(await play(step))}`);
process.exit(0);
