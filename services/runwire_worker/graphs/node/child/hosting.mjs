// What LangGraph's SDK looks for in the process of a server: a logger, and a way to its own API.
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { formatWithOptions } from "node:util";

/** @typedef {import("./exchange.mjs").Exchange} Exchange */

/** @type {AsyncLocalStorage<string>} The id of the exchange whose code is running. */
export const currentExchange = new AsyncLocalStorage();

const OWN_HOST = /^exchange-(\w*)\.runwire\.invalid$/;
const HAVE_NO_BODY = [204, 205, 304];

/** @param {(line: string) => void} write @returns {(...given: any[]) => void} */
function logTo(write) {
  return (...given) => write(formatWithOptions({ breakLength: Infinity }, ...given));
}

/** @param {Exchange} exchange @param {Request} request */
async function send(exchange, request) {
  const [name, { pathname, search }] = [randomUUID(), new URL(request.url)];
  const sent = [request.method, pathname + search, [...request.headers], await request.text()];
  const close = () => exchange.ask("api", "close", name).catch(() => {});
  const head = await exchange.ask("api", "send", name, ...sent);
  if (HAVE_NO_BODY.includes(head.status)) return close().then(() => new Response(null, head));
  const body = new ReadableStream({
    async pull(controller) {
      const piece = await exchange.ask("api", "read", name);
      if (piece) controller.enqueue(Buffer.from(piece, "base64"));
      else controller.close();
    },
    cancel: close,
  });
  return new Response(body.pipeThrough(new TransformStream(), { signal: request.signal }), head);
}

/** @param {Map<string, Exchange>} exchanges */
export function hostTheSdk(exchanges) {
  const [info, warn] = [logTo(console.log), logTo(console.error)];
  // Runs of several users can share a client, which queues its requests. So it is the URL that
  // says whose a request is. The client turns this object into text as each request is made.
  const url = Object.assign(Object("http://runwire.invalid"), {
    toString: () => `http://exchange-${currentExchange.getStore() ?? ""}.runwire.invalid`,
  });
  /** @param {any} resource @param {RequestInit} [options] */
  async function ownFetch(resource, options) {
    const request = new Request(resource, options);
    const [, id] = OWN_HOST.exec(new URL(request.url).hostname) ?? [];
    const exchange = exchanges.get(id);
    if (!exchange) throw new Error("A client with no URL works only while a run goes on.");
    return send(exchange, request);
  }
  const logger = { error: warn, warn, info, http: info, verbose: info, debug() {}, silly() {} };
  Object.assign(globalThis, {
    [Symbol.for("langgraph.api.sdk-logger")]: logger,
    [Symbol.for("langgraph_api:url")]: url,
    [Symbol.for("langgraph_api:fetch")]: ownFetch,
  });
}
