// Runs a graph, and reports its stream and its callbacks to the parent.
import { decodeWithEdits } from "./editing.mjs";
import { guard, parsed } from "./guarding.mjs";
import { placeOf } from "./storage.mjs";

/** @typedef {import("./exchange.mjs").Exchange} Exchange */
/** @typedef {import("./loading.mjs").Library} Library */

/** @param {any} graph @param {Library} library @param {any} request @param {Exchange} exchange */
export async function stream(graph, library, request, exchange) {
  const control = library.graph.RunControl && new library.graph.RunControl();
  const own = request.options.interruptBefore ?? [];
  // LangGraph reads this very array before each step.
  const before = own === "*" ? own : [...own];
  exchange.onControls = ({ drain, stop_before }) => {
    if (drain) control?.requestDrain();
    if (before !== "*") before.splice(own.length, Infinity, ...stop_before);
  };
  exchange.onControls(request.controls);
  letOverwritesPass(graph);
  const { configurable } = request.options;
  const input = await decodeWithEdits(request.input, graph, { configurable }, library);
  const parts = await graph.stream(input, {
    ...request.options,
    subgraphs: true,
    durability: "sync",
    signal: exchange.aborter.signal,
    control,
    interruptBefore: before,
    callbacks: [
      guard(library, exchange, request),
      reporter(exchange, request.events, request.prompts),
    ],
  });
  // A failure discards the parts that are unread, so this loop must not wait for anything.
  for await (const [ns, mode, data] of parts) {
    const encoded =
      mode === "messages" && "tool_call_chunks" in data[0]
        ? [exchange.values.encodeChunk(data[0]), exchange.values.encode(data[1])]
        : exchange.values.encode(reduced(mode, data, request.task_inputs));
    exchange.send(["part", ns, mode, encoded]);
  }
}

/** An agent's schema refuses a value that is wrapped to replace the old one. @param {any} graph */
function letOverwritesPass(graph) {
  const validate = graph._validateInput.bind(graph);
  /** @param {any} input */
  const valuesOf = (input) => (input?.lg_name === "Command" ? input.update : input);
  graph._validateInput = async (/** @type {any} */ input) => {
    const wrapped = Object.entries(valuesOf(input) ?? {}).filter(([, v]) => v?.__overwrite__);
    for (const [key] of wrapped) delete valuesOf(input)[key];
    const valid = await validate(input);
    for (const [key, value] of wrapped) valuesOf(valid)[key] = value;
    return valid;
  };
}

/** Leaves out a config's live objects, and by default a task's input, which is the whole state.
 * @param {string} mode @param {any} data @param {boolean} withInput @returns {any} */
function reduced(mode, data, withInput) {
  if (mode === "debug") {
    const inner = data.type === "checkpoint" ? "checkpoints" : "tasks";
    return { ...data, payload: reduced(inner, data.payload, withInput) };
  }
  if (mode === "checkpoints") {
    const { config, parentConfig, ...rest } = data;
    return { ...rest, config: placeOf(config), parent_config: placeOf(parentConfig) };
  }
  if (mode === "tasks" && "triggers" in data && !withInput) {
    const input = Array.isArray(data.input) ? [] : { lg_tool_call: data.input?.lg_tool_call };
    return { ...data, input };
  }
  return data;
}

/** LangChain gives a callback any value but an object under one key.
 * @param {any} value @param {string} key */
function unwrapped(value, key) {
  const isWrapped = value?.[key] !== undefined && Object.keys(value).length === 1;
  return (isWrapped ? value[key] : value) ?? null;
}

/** @param {any} chunk */
const isPlainText = (chunk) =>
  typeof chunk.content === "string" &&
  !chunk.tool_call_chunks?.length &&
  !chunk.usage_metadata &&
  !Object.keys(chunk.additional_kwargs ?? {}).length;

/** The callbacks, under the names and with the arguments that they have in Python.
 * @param {Exchange} exchange @param {boolean} withChains @param {boolean} withParams
 * @returns {Record<string, any>} */
function reporter(exchange, withChains, withParams) {
  /** @type {Set<string>} The model calls that have given a chunk. */
  const begun = new Set();
  /** @param {string} name @param {any[]} given @param {Record<string, any>} named */
  const report = (name, given, named) =>
    exchange.send(["callback", name, exchange.values.encode(given), exchange.values.encode(named)]);
  /** @param {string} name @returns {(error: any, run_id: string) => void} */
  const failure = (name) => (error, run_id) =>
    exchange.send(["error", name, exchange.values.describeError(error), run_id]);

  /** @type {Record<string, (...given: any[]) => void>} */
  const always = {
    handleChatModelStart(model, messages, run_id, parent_run_id, extra, tags, metadata, name) {
      const about = { run_id, parent_run_id, tags, metadata, name: name ?? model.id?.at(-1) };
      const invocation_params = withParams ? extra?.invocation_params : null;
      report("on_chat_model_start", [{}, messages], { ...about, invocation_params });
    },
    handleLLMNewToken(token, _, call, _parent, _tags, fields) {
      const chunk = fields?.chunk?.message ?? { content: token, _getType: () => "ai" };
      if (begun.has(call) && isPlainText(chunk)) return exchange.sendText(call, chunk.content);
      begun.add(call);
      exchange.send(["chunk", call, exchange.values.encodeChunk(chunk)]);
    },
    handleLLMEnd(output, run_id) {
      begun.delete(run_id);
      report("on_llm_end", [output.generations[0]?.[0]?.message ?? null], { run_id });
    },
    handleLLMError: failure("on_llm_error"),
    handleToolStart(_, input, run_id, parent_run_id, tags, metadata, name, tool_call_id) {
      const about = { run_id, parent_run_id, tags, metadata, tool_call_id, inputs: parsed(input) };
      report("on_tool_start", [{ name: name ?? "tool" }, ""], about);
      exchange.flush(true); // The tool may block the event loop.
    },
    handleToolEnd: (output, run_id) => report("on_tool_end", [output ?? null], { run_id }),
    handleToolError: failure("on_tool_error"),
    handleCustomEvent: (name, data, run_id, tags, metadata) =>
      report("on_custom_event", [name, data ?? null], { run_id, tags, metadata }),
  };
  /** @type {Record<string, (...given: any[]) => void>} */
  const chains = {
    handleChainStart: (_, input, run_id, parent_run_id, tags, metadata, _kind, name) =>
      report("on_chain_start", [{}, unwrapped(input, "input")], {
        run_id,
        parent_run_id,
        tags,
        metadata,
        name,
      }),
    handleChainEnd: (output, run_id) =>
      report("on_chain_end", [unwrapped(output, "output")], { run_id }),
  };
  // Without the preference, a model that is invoked gives no tokens.
  const options = { name: "Runwire", awaitHandlers: true, lc_prefer_streaming: true };
  return { ...options, ...always, ...(withChains ? chains : { ignoreChain: true }) };
}
