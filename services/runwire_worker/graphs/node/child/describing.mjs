// What the parent needs to know of a graph. This and `streaming.mjs` have all that Runwire assumes
// of LangGraph's private parts in JavaScript.
import { createHash } from "node:crypto";

import { isMessage } from "./values.mjs";

/** @typedef {import("./loading.mjs").Library} Library */

/** Gives null where a graph has no such thing. @param {() => any} make */
function orNull(make) {
  try {
    return make() ?? null;
  } catch {
    return null;
  }
}

/** @param {any} graph @param {Library} library */
export async function schemasOf(graph, library) {
  const zod = await library.load("@langchain/langgraph/zod/schema").catch(() => null);
  const context = orNull(() => zod.getConfigTypeSchema(graph));
  const { builder } = graph;
  /** A state of annotations has no types at run time. @param {any} definition */
  function keysOf(definition) {
    const keys = Object.keys(builder._schemaDefinitions.get(definition));
    return { type: "object", properties: Object.fromEntries(keys.map((key) => [key, {}])) };
  }
  /** @param {string} getter @param {string} field */
  const schema = (getter, field) =>
    orNull(() => zod[getter](graph)) ?? orNull(() => keysOf(builder[field]));
  return {
    input_schema: schema("getInputTypeSchema", "_inputDefinition"),
    output_schema: schema("getOutputTypeSchema", "_outputDefinition"),
    state_schema: schema("getStateTypeSchema", "_schemaDefinition"),
    config_schema: context,
    context_schema: context,
  };
}

/** Makes the start of a graph's copy write every key of the state and lead to no node. The start
 * writes only the keys of the input. The first writer of any other node writes every key, and its
 * later writers are its edges. @param {any} graph */
export function openStart(graph) {
  const { __start__: start, ...others } = graph.nodes;
  const writers = (Object.values(others)[0] ?? start).writers.slice(0, 1);
  graph.nodes = { ...others, __start__: Object.assign(Object.create(start), { writers }) };
}

/** @param {any} graph @returns {any} */
function outline(graph) {
  const nodes = Object.entries(graph.nodes);
  const inner = nodes.filter(([, node]) => node.bound?.lg_is_pregel);
  const tools = nodes.filter(([, node]) => Array.isArray(node.bound?.tools));
  return {
    nodes: Object.keys(graph.nodes),
    channels: Object.keys(graph.channels),
    output: graph.outputChannels,
    subgraphs: Object.fromEntries(inner.map(([name, node]) => [name, outline(node.bound)])),
    tools: Object.fromEntries(
      tools.map(([name, node]) => [name, node.bound.tools.map((/** @type {any} */ t) => t.name)]),
    ),
  };
}

/** A digest of each node that calls `interrupt` itself, by its path. A function's text does not show
 * the helpers that it calls, so a node that asks through one has no digest.
 * @param {any} graph @param {string[]} path @returns {[string[], string][]} */
function askingCode(graph, path = []) {
  return Object.entries(graph.nodes).flatMap(([name, { bound }]) => {
    if (bound?.lg_is_pregel) return askingCode(bound, [...path, name]);
    const text = String(bound?.func ?? "");
    if (!/\binterrupt\)?\(/.test(text)) return [];
    const variables = (text.match(/\w+/g) ?? []).map((word) => process.env[word]);
    const digest = createHash("sha256").update(JSON.stringify([text, variables]));
    return [[[...path, name], digest.digest("hex").slice(0, 16)]];
  });
}

/** @param {any} graph @param {Library} library */
export async function describe(graph, library) {
  const channels = Object.entries(graph.channels);
  const declared = graph.builder?._schemaDefinitions?.get(graph.builder._inputDefinition);
  const { suggestions, client_state } = graph.config?.metadata ?? {};
  const probe = () => graph.channels.messages.operator([], [{ role: "user", content: "" }])[0];
  return {
    ...outline(graph),
    input: Object.keys(declared ?? graph.builder?.channels ?? {}),
    reduced: channels.filter(([, one]) => one.operator ?? one.reducer).map(([name]) => name),
    merges_by_id: isMessage(orNull(probe)),
    interrupt_before: graph.interruptBefore ?? [],
    interrupt_after: graph.interruptAfter ?? [],
    metadata: { suggestions, client_state },
    replaced: [graph.checkpointer, graph.store]
      .filter((one) => typeof one === "object" && one)
      .map((one) => one.constructor.name),
    schemas: await schemasOf(graph, library),
    asking_code: askingCode(graph),
  };
}
