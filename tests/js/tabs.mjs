// Real clients, driven by JSON lines on stdin. Each tab is one agent object.
import readline from "node:readline";
import { z } from "zod";

const AGENTS = {
  "1.0": async () => (await import("@ag-ui/client")).HttpAgent,
  "0.0.57": async () => (await import("ag-ui-0.0.57")).HttpAgent,
  "0.0.59": async () => (await import("ag-ui-0.0.59")).HttpAgent,
  langgraph: async () => (await import("@ag-ui/langgraph")).LangGraphAgent,
  runwire: async () => (await import("@runwire/client")).RunwireAgent,
};
const KITS = { 1.85: "@copilotkit/core", 1.75: "copilotkit-1.75", 1.65: "copilotkit-1.65" };

const tabs = new Map();
const send = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);
console.warn = (...words) => send({ warning: words.join(" ").slice(0, 2000) });
console.error = console.log = () => {};

// The stock client can only POST, so these swap what its request fetches.
const fetches = {
  get: (url) => (_, init) => fetch(url, { signal: init.signal, headers: init.headers }),
  text: (body) => async () =>
    new Response(body, { headers: { "content-type": "text/event-stream" } }),
};

async function agentTab({ client = "1.0", url, threadId, config }) {
  const agent = new (await AGENTS[client]())({ url, threadId, ...config });
  async function go({ url, get, text, connect, parameters }) {
    agent.url = url;
    agent.fetch = get ? fetches.get(get) : text !== undefined ? fetches.text(text) : fetch;
    if (get || text !== undefined) agent.pendingInterrupts = [];
    await (connect ? agent.connectAgent(parameters) : agent.runAgent(parameters));
  }
  return { agent, go, abort: () => agent.abortRun() };
}

// CopilotKit's own client, as its React hooks drive it.
async function kitTab({
  kit,
  url,
  agentId,
  threadId,
  config: { tools = [], context = [], ...rest },
}) {
  const { CopilotKitCore } = await import(KITS[kit]);
  // Without a window it takes itself for a server render, and never connects.
  globalThis.window ??= {};
  const tab = {};
  const handled = tools.map(({ result, ...tool }) => ({
    ...tool,
    parameters: z.object({}),
    // With no result it waits for a person, as useHumanInTheLoop does.
    handler: () => result ?? new Promise((resolve) => (tab.respond = resolve)),
  }));
  const core = new CopilotKitCore({ runtimeUrl: url, tools: handled, ...rest });
  let failure;
  core.subscribe({
    onError: ({ error }) => {
      failure = error;
    },
  });
  for (const item of context) core.addContext(item);
  while (!core.getAgent(agentId)) {
    if (failure) throw failure;
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  const agent = Object.assign(core.getAgent(agentId), { threadId });
  async function go({ connect, parameters: { runId, ...parameters } = {} }) {
    failure = undefined;
    await (connect ? core.connectAgent({ agent }) : core.runAgent({ agent, ...parameters }));
    if (failure) throw failure;
  }
  return Object.assign(tab, { agent, go, abort: () => core.stopAgent({ agent }) });
}

async function run(command) {
  const { id, tab: name, messages, state, add = [], text } = command;
  if (!tabs.has(name)) tabs.set(name, (command.kit ? kitTab : agentTab)(command));
  let agent, error, watching;
  try {
    const tab = await tabs.get(name);
    agent = tab.agent;
    if (messages) agent.setMessages(messages);
    if (state) agent.setState(state);
    for (const message of add) agent.addMessage(message);
    if (text === undefined) {
      watching = agent.subscribe({ onEvent: ({ event }) => void send({ id, event }) });
    }
    await tab.go(command);
  } catch (failure) {
    error = `${failure?.name}: ${failure?.message ?? failure}`;
  }
  watching?.unsubscribe();
  const { messages: held = [], state: heldState = {}, pendingInterrupts = [] } = agent ?? {};
  send({ id, done: { messages: held, state: heldState, interrupts: pendingInterrupts, error } });
}

async function respond(tab, result) {
  while (!tab.respond) await new Promise((resolve) => setTimeout(resolve, 10));
  tab.respond(result);
}

for await (const line of readline.createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  if (command.abort) tabs.get(command.abort).then((tab) => tab.abort());
  else if (command.detach) tabs.get(command.detach).then((tab) => tab.agent.detachActiveRun());
  else if (command.respond) tabs.get(command.respond).then((tab) => respond(tab, command.result));
  else if (command.close) tabs.delete(command.close);
  else run(command);
}
process.exit(0);
