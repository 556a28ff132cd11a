// The edge's HTTP API. Paths are relative, so the console also works under a prefix.
import { takeTurns } from "./connections.js";
import { parseExactly } from "./format.js";
import { learnTime } from "./time.js";
import { RunwireAgent, createParser } from "./vendor/agent.js";

const PATIENCE = 20_000;
const LARGEST_PAGE = 200;

export const path = (agent, ...rest) =>
  ["agents", agent, ...rest].map(encodeURIComponent).join("/");

/** crypto.randomUUID() is missing on plain HTTP. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");

/** The same bytes. `onFrame` gets the {id, data} of each SSE frame in them. */
function overhear(body, onFrame) {
  const [parser, decoder] = [createParser({ onEvent: onFrame }), new TextDecoder()];
  const transform = (bytes, next) => {
    parser.feed(decoder.decode(bytes, { stream: true }));
    next.enqueue(bytes);
  };
  return body.pipeThrough(new TransformStream({ transform }));
}

/** @typedef {{body?: object, headers?: object, parse?: Function, patience?: number}} CallOptions */

/** Whether a failure only says that the edge or NATS is away. */
export const isOutage = ({ status, code }) => !status || code === "unavailable" || status === 502;

export class Api {
  /** It tells when the edge answers again after an outage. */
  events = new EventTarget();
  /** When a request last failed, unless the edge has been back since. */
  #awayAt = Infinity;

  /** `refused` hears of each 401. */
  constructor(token, refused) {
    /** @type {Record<string, string>} */
    this.headers = token ? { Authorization: `Bearer ${token}` } : {};
    this.refused = refused;
  }

  /** The answer as JSON. An error has the refusal's message and its `status`. */
  async call(method, url, /** @type {CallOptions} */ options = {}) {
    const { body, headers, parse = parseExactly, patience = PATIENCE } = options;
    const response = await this.#fetch(url, {
      method,
      headers: { ...headers, ...(body && { "Content-Type": "application/json" }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(patience),
    });
    return response.status === 204 ? null : parse(await response.text());
  }

  /** The newest `count` items of a paged route, and whether there are more. */
  async newest(url, key, count, filters = {}) {
    const items = [];
    let cursor;
    do {
      const limit = Math.min(count - items.length, LARGEST_PAGE);
      const query = new URLSearchParams({ ...filters, limit, ...(cursor && { cursor }) });
      const page = await this.call("GET", `${url}?${query}`);
      items.push(...page[key]);
      cursor = page.nextCursor;
    } while (cursor && items.length < count);
    return { items, more: Boolean(cursor) };
  }

  /** The first pages of a search of the LangGraph API, and whether there may be more. */
  async paged(url, body, limit, pages, parse) {
    const items = [];
    for (let offset = 0; offset < limit * pages && offset === items.length; offset += limit) {
      const page = await this.call("POST", url, { body: { ...body, limit, offset }, parse });
      items.push(...(page.items ?? page));
    }
    return { items, more: items.length === limit * pages };
  }

  /** Start a run without watching it. The same input is safe to send again. */
  start(agent, input, ifBusy = "enqueue") {
    const body = { protocolVersion: "1.0", messages: [], ...input };
    const url = `${path(agent, "runs")}?if_busy=${ifBusy}`;
    return this.call("POST", url, { body, headers: { Prefer: "respond-async" } });
  }

  /** Send answers, and wait for the server's verdict: by interrupt, why one was not taken. */
  async answer(agent, threadId, resume) {
    const [enough, refused] = [new AbortController(), new Map()];
    const take = ({ data }) => {
      const event = JSON.parse(data);
      if (event.name === "runwire.resume_refused")
        for (const why of event.value) refused.set(why.interruptId, why);
      if (event.type === "RUN_ERROR") throw new Error(event.message);
      if (["STEP_STARTED", "RUN_FINISHED"].includes(event.type)) enough.abort();
    };
    const input = { protocolVersion: "1.0", threadId, runId: newId(), messages: [], resume };
    const { body } = await this.#fetch(path(agent, "runs"), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(input),
      signal: enough.signal,
    });
    const cut = new Error("The connection was lost. Open the thread to see what was decided.");
    const failure = await overhear(body, take)
      .pipeTo(new WritableStream())
      .catch((error) => error);
    if (!enough.signal.aborted) throw failure && !(failure instanceof TypeError) ? failure : cut;
    return refused;
  }

  /** A client for a thread's stream. `connected` hears when it is gained and lost. */
  viewer(agent, threadId, connected, onFrame) {
    let turn;
    const open = async (url, init) => {
      if (!turn?.signal.aborted) connected(false);
      turn = new AbortController();
      const response = await fetch(url, {
        ...init,
        signal: AbortSignal.any([init.signal, turn.signal]),
      });
      connected(response.ok);
      if (!response.ok) return response;
      // A stream can only go on from a cursor, so it is not closed amid the thread's history.
      let canResume = "Last-Event-ID" in init.headers;
      let isEmpty = true;
      const stop = takeTurns(() => (canResume || isEmpty) && turn.abort());
      const take = (frame) => {
        canResume ||= Boolean(frame.id);
        isEmpty = false;
        onFrame(frame);
      };
      const { readable, writable } = new TransformStream();
      // The reader gets any error.
      overhear(response.body, take).pipeTo(writable).then(stop, stop);
      return new Response(readable, response);
    };
    const url = path(agent, "runs");
    return new RunwireAgent({
      url,
      threadId,
      headers: this.headers,
      patience: Infinity,
      fetch: open,
    });
  }

  /** Read one stream to its end. */
  async read(url, signal, onFrame) {
    const { body } = await this.#fetch(url, { signal });
    await overhear(body, onFrame).pipeTo(new WritableStream());
  }

  async #fetch(url, init) {
    const headers = { ...this.headers, ...init.headers };
    const sentAt = performance.now();
    const response = await fetch(url, { ...init, headers }).catch((cause) => {
      this.#awayAt = performance.now();
      throw new Error("The edge cannot be reached.", { cause });
    });
    learnTime(response);
    if (response.status >= 500) this.#awayAt = performance.now();
    // The late answer to a request from before the failure does not show that the edge is back.
    if (response.ok && sentAt > this.#awayAt) {
      this.#awayAt = Infinity;
      this.events.dispatchEvent(new Event("back"));
    }
    if (response.ok) return response;
    // A proxy's own answer is not JSON.
    const { error, detail } = await response.json().catch(() => ({}));
    const message = error?.message ?? detail ?? `The edge answered with status ${response.status}.`;
    if (response.status === 401) this.refused(message);
    throw Object.assign(new Error(message), { status: response.status, code: error?.code });
  }
}
