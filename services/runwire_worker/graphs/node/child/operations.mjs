// What the parent can ask for. A request names its graph by a handle.
import { describe, openStart, schemasOf } from "./describing.mjs";
import { decodeWithEdits } from "./editing.mjs";
import { asGraph, importExport, libraryOf, registerTypeScript } from "./loading.mjs";
import { makeSaver, makeStore, placeOf } from "./storage.mjs";
import { stream } from "./streaming.mjs";

/** @typedef {import("./exchange.mjs").Exchange} Exchange */

/** @type {Map<string, {file: string, make: (config: any) => any}>} By the agent's name. */
const factories = new Map();
/** @type {Map<string, {graph: any, library: import("./loading.mjs").Library}>} */
const graphs = new Map();

/** @param {string} handle @param {string} file @param {any} value */
async function keep(handle, file, value) {
  const graph = asGraph(value);
  const library = await libraryOf(file, graph);
  graphs.set(handle, { graph, library });
  return describe(graph, library);
}

/** A copy of a graph that saves through this exchange. @param {any} request @param {Exchange} exchange */
function bound(request, exchange) {
  const found = graphs.get(request.handle);
  if (!found) throw new Error("The graph has been released.");
  const { library } = found;
  const graph = found.graph.withConfig({});
  graph.checkpointer = makeSaver(library, exchange);
  graph.store = makeStore(library, exchange);
  return { graph, library };
}

/** `length` does not count a parameter that has a default. @param {Function} factory */
const hasParameter = (factory) => factory.length > 0 || !/^[^(]*\(\s*\)/.test(String(factory));

/** @param {any} state @returns {any} */
function snapshot(state) {
  const tasks = state.tasks.map((/** @type {any} */ task) => ({
    ...task,
    state: task.state?.tasks ? snapshot(task.state) : placeOf(task.state),
  }));
  const [config, parentConfig] = [placeOf(state.config), placeOf(state.parentConfig)];
  return { ...state, config, parentConfig, tasks };
}

/** @param {any} request @param {ReturnType<typeof bound>} copy */
async function update(request, { graph, library }) {
  const steps = await decodeWithEdits(request.steps, graph, request.config, library);
  return placeOf(await graph.bulkUpdateState(request.config, steps));
}

/** @type {Record<string, (request: any, exchange: Exchange) => Promise<any>>} */
export const OPERATIONS = {
  async ping() {},

  /** Gives the graph's description, or null for a factory that takes a run's config. */
  async load({ handle, file, name, tsx }) {
    if (tsx) await registerTypeScript(tsx);
    const value = await importExport(file, name);
    if (typeof value !== "function") return keep(handle, file, value);
    if (!hasParameter(value)) return keep(handle, file, await value());
    factories.set(handle, { file, make: value });
    return null;
  },

  async build({ handle, agent, config }, exchange) {
    const factory = factories.get(agent);
    if (!factory) throw new Error("The agent has no factory.");
    const value = await factory.make(config);
    exchange.aborter.signal.throwIfAborted();
    return keep(handle, factory.file, value);
  },

  async release({ handle }) {
    graphs.delete(handle);
  },

  async stream(request, exchange) {
    const { graph, library } = bound(request, exchange);
    await stream(graph, library, request, exchange);
  },

  async state(request, exchange) {
    const { graph } = bound(request, exchange);
    return snapshot(await graph.getState(request.config, { subgraphs: request.subgraphs }));
  },

  async history(request, exchange) {
    const states = [];
    const { graph } = bound(request, exchange);
    for await (const state of graph.getStateHistory(request.config, request.options)) {
      states.push(snapshot(state));
    }
    return states;
  },

  async update(request, exchange) {
    return update(request, bound(request, exchange));
  },

  async set_values(request, exchange) {
    const copy = bound(request, exchange);
    openStart(copy.graph);
    return update(request, copy);
  },

  async drawing(request, exchange) {
    return (await bound(request, exchange).graph.getGraphAsync({ xray: request.xray })).toJSON();
  },

  async subgraphs(request, exchange) {
    const { graph, library } = bound(request, exchange);
    const found = [];
    for await (const [ns, inner] of graph.getSubgraphsAsync(request.ns, request.recurse)) {
      found.push([ns, { graph_id: ns, ...(await schemasOf(inner, library)) }]);
    }
    return Object.fromEntries(found);
  },
};
