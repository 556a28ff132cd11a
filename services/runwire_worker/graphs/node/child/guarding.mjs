// Asks the parent before a call starts, and after a node has failed. `guards.py` answers.

/** @typedef {import("./exchange.mjs").Exchange} Exchange */
/** @typedef {import("./loading.mjs").Library} Library */

const METADATA = [
  ...["langgraph_node", "langgraph_checkpoint_ns", "at_most_once"],
  ...["ls_integration", "ls_provider", "ls_model_name"],
];

/** A tool's arguments, from what a callback is given. @param {string} text */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return { input: text };
  }
}

/** @param {any} metadata */
const needed = (metadata) => Object.fromEntries(METADATA.map((key) => [key, metadata?.[key]]));

/** @param {Library} library @param {Exchange} exchange
 * @param {{gated: boolean, budgeted: boolean}} options @returns {Record<string, any>} */
export function guard(library, exchange, { gated, budgeted }) {
  let hasModelFailed = false;

  /** @param {string} subject @param {string} key @param {any} about */
  async function ask(subject, key, about) {
    const answer = await exchange.ask("guard", subject, key, about);
    if (answer.drained) throw new library.graph.GraphDrained(subject);
    if (answer.interrupt) throw new library.graph.GraphInterrupt([answer.interrupt]);
    if (answer.refusal) throw await refusalOf(library, answer.refusal, about);
  }

  /** @type {Record<string, (...given: any[]) => any>} */
  const handlers = {
    handleToolStart(_, input, key, within, _tags, metadata, name, id) {
      if (!(gated || metadata?.at_most_once)) return;
      return ask("tool", key, {
        id,
        name,
        within,
        args: parsed(input),
        metadata: needed(metadata),
      });
    },
    handleChatModelStart: (_, _messages, key, _parent, _extra, _tags, metadata) =>
      budgeted && ask("model", key, needed(metadata)),
    handleLLMError() {
      hasModelFailed = true;
    },
    handleChainError(error, key, _parent, tags) {
      const isNode = tags?.some((/** @type {string} */ tag) => tag.startsWith("graph:step:"));
      return hasModelFailed && isNode && ask("failure", key, exchange.values.describeError(error));
    },
  };
  return { name: "RunwireGuard", awaitHandlers: true, raiseError: true, ...handlers };
}

/** An agent makes this kind of error the call's result. Any other kind fails its run.
 * @param {Library} library @param {string} text @param {any} call */
async function refusalOf(library, text, { name, id }) {
  const agents = await library.load("langchain").catch(() => null);
  const cause = new Error(text);
  const error = agents ? new agents.ToolInvocationError(cause, { name, id, args: {} }) : cause;
  return Object.assign(error, { message: text, toString: () => text });
}
