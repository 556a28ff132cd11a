// The official client, driven by JSON lines on stdin. Each tab is one stock HttpAgent.
import readline from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const tabs = new Map();
const send = (line) => process.stdout.write(JSON.stringify(line) + "\n");
console.warn = (...words) => send({ warning: words.join(" ").slice(0, 2000) });
console.error = () => {};

// The stock client can only POST, so these swap what its request fetches.
const fetches = {
  get: (url) => (_, init) => fetch(url, { signal: init.signal }),
  text: (body) => async () =>
    new Response(body, { headers: { "content-type": "text/event-stream" } }),
};

async function run({ id, tab, url, threadId, messages, state, add, parameters, get, text }) {
  if (!tabs.has(tab)) tabs.set(tab, new HttpAgent({ url, threadId }));
  const agent = tabs.get(tab);
  agent.url = url;
  agent.fetch = get ? fetches.get(get) : text !== undefined ? fetches.text(text) : fetch;
  if (get || text !== undefined) agent.pendingInterrupts = [];
  if (messages) agent.setMessages(messages);
  if (state) agent.setState(state);
  for (const message of add ?? []) agent.addMessage(message);
  let error;
  try {
    const onEvent = text === undefined ? ({ event }) => void send({ id, event }) : undefined;
    await agent.runAgent(parameters, { onEvent });
  } catch (failure) {
    error = String(failure?.message ?? failure);
  }
  const { messages: held, state: heldState, pendingInterrupts: interrupts } = agent;
  send({ id, done: { messages: held, state: heldState, interrupts, error } });
}

for await (const line of readline.createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  if (command.abort) tabs.get(command.abort).abortRun();
  else if (command.close) tabs.delete(command.close);
  else run(command);
}
process.exit(0);
