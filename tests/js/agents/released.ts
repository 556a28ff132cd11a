// The twin of tests/agents/released.py.
import { Annotation, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";

const { RUNWIRE_AGENT_VERSION: RELEASE, NODE = "review", KEY = "draft" } = process.env;
const State = Annotation.Root({ ...MessagesAnnotation.spec, [KEY]: Annotation() });

const say = (content) => ({ messages: [{ role: "assistant", content }] });
const begin = ({ messages }) => ({ [KEY]: messages.at(-1).text === "keep" ? "keep" : null });
const sign = () => say(`by ${RELEASE}`);

function review({ messages }) {
  const { text } = messages.at(-1);
  if (text === "fail") throw new RangeError("a secret");
  const asks = text.startsWith("ask") && !process.env.NO_LONGER_ASKS;
  const answer = asks ? interrupt("Sure?") : "None";
  return say(`answer ${answer.approved === false ? "no" : answer}`);
}

function chain(...nodes) {
  return new StateGraph(State).addSequence(nodes).addEdge(START, nodes[0][0]).compile();
}

export const released = chain(["begin", begin], [NODE, review], ["sign", sign]);
export const nested = chain(["inner", chain([NODE, review])], ["sign", sign]);
export const beside = new StateGraph(State)
  .addNode(NODE, review)
  .addNode("other", () => ({ [KEY]: interrupt("And you?") }))
  .addEdge(START, NODE)
  .addEdge(START, "other")
  .compile();

const asking = () =>
  new StateGraph(State)
    .addNode("pad", () => ({}))
    .addNode("ask", review)
    .addEdge(START, "pad")
    .addEdge("pad", "ask");
export const joined = asking()
  .addNode("fetch", () => ({}))
  .addNode(NODE, sign)
  .addEdge(START, "fetch")
  .addEdge(["fetch", "ask"], NODE)
  .compile();
export const deferred = asking()
  .addNode(NODE, sign, { defer: true })
  .addEdge(START, NODE)
  .compile();
