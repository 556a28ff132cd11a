// Imports a project's graph, and the project's own copy of LangGraph.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

/**
 * @typedef {object} Library The modules that a graph was built with.
 * @property {any} graph `@langchain/langgraph`
 * @property {any} messages `@langchain/core/messages`
 * @property {(name: string) => Promise<any>} load Gives another one, in the same build.
 */

let hasLoader = false;

/** @param {string} folder One from which `tsx` resolves. */
export async function registerTypeScript(folder) {
  if (hasLoader) return;
  hasLoader = true;
  const require = createRequire(`${folder}/`);
  const forModules = require.resolve("tsx/esm/api").replace(/\.cjs$/, ".mjs");
  (await import(pathToFileURL(forModules).href)).register();
  require("tsx/cjs/api").register();
}

/** @param {string} file @param {string} name */
export async function importExport(file, name) {
  const module = await import(pathToFileURL(file).href);
  // A CommonJS file has its exports under `default`.
  const exports = module.default?.__esModule ? module.default : module;
  const found = exports[name] ?? module.default?.[name];
  if (found === undefined) {
    const names = Object.keys(exports).join(", ") || "none";
    throw new Error(`It has no export '${name}'. Its exports: ${names}.`);
  }
  return await found;
}

/** Takes a graph, an agent or a builder. @param {any} value */
export function asGraph(value) {
  if (value?.lg_is_pregel) return value;
  if (value?.graph?.lg_is_pregel) return value.graph;
  if (typeof value?.compile === "function") return asGraph(value.compile());
  if (value?.channels && typeof value.getState === "function") {
    throw new Error("Its LangGraph is too old. Runwire needs @langchain/langgraph 1.0 or newer.");
  }
  throw new Error("It is not a graph, an agent, or a function that gives one.");
}

/** LangGraph has an ESM and a CommonJS build, and the classes of one are foreign to the other.
 * @param {string} file @param {any} graph @returns {Promise<Library>} */
export async function libraryOf(file, graph) {
  const require = createRequire(file);
  // A strict package manager lets a project resolve only what it names itself.
  const paths = [file];
  for (const name of ["deepagents", "langchain", "@langchain/langgraph"]) {
    try {
      paths.push(require.resolve(name, { paths }));
    } catch {}
  }
  const main = require.resolve("@langchain/langgraph", { paths });
  const common = require.cache[main]?.exports;
  let base = graph;
  while (base && base.constructor?.name !== "Pregel") base = Object.getPrototypeOf(base);
  const commonBase =
    common && Object.getPrototypeOf(Object.getPrototypeOf(common.CompiledStateGraph));
  const isCommon = Boolean(common) && base?.constructor === commonBase;

  /** @param {string} name */
  async function load(name) {
    const path = require.resolve(name, { paths: [main, ...paths] });
    return isCommon ? require(path) : import(pathToFileURL(path.replace(/\.cjs$/, ".js")).href);
  }
  return {
    graph: await load("@langchain/langgraph"),
    messages: await load("@langchain/core/messages"),
    load,
  };
}
