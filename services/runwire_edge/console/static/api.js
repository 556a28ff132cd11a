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

export class Api {
  /** `refused` hears of each 401. */
  constructor(token, refused) {
    /** @type {Record<string, string>} */
    this.headers = token ? { Authorization: `Bearer ${token}` } : {};
    this.refused = refused;
  }

  /** The answer as JSON. An error has the refusal's message and its `status`. */
  async call(method, url, /** @type {{body?: object, headers?: object}} */ { body, headers } = {}) {
    const response = await this.#fetch(url, {
      method,
      headers: { ...headers, ...(body && { "Content-Type": "application/json" }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE),
    });
    return response.status === 204 ? null : parseExactly(await response.text());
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
  async paged(url, body, limit, pages) {
    const items = [];
    for (let offset = 0; offset < limit * pages && offset === items.length; offset += limit) {
      const page = await this.call("POST", url, { body: { ...body, limit, offset } });
      items.push(...(page.items ?? page));
    }
    return { items, more: items.length === limit * pages };
  }

  /** Start a run without watching it. The same input is safe to send again. */
  start(agent, input) {
    const body = { protocolVersion: "1.0", messages: [], ...input };
    return this.call("POST", path(agent, "runs"), { body, headers: { Prefer: "respond-async" } });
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

  /** Read a run until it has ended or begun its first step. */
  async readStart(agent, threadId, runId, onFrame) {
    const enough = new AbortController();
    const take = (frame) => {
      onFrame(frame);
      if (JSON.parse(frame.data).type === "STEP_STARTED") enough.abort();
    };
    const url = path(agent, "threads", threadId, "runs", runId, "events");
    await this.read(url, enough.signal, take).catch((error) => {
      if (!enough.signal.aborted) throw error;
    });
  }

  async #fetch(url, init) {
    const headers = { ...this.headers, ...init.headers };
    const response = await fetch(url, { ...init, headers }).catch((cause) => {
      throw new Error("The edge cannot be reached.", { cause });
    });
    learnTime(response);
    if (response.ok) return response;
    // A proxy's own answer is not JSON.
    const { error, detail } = await response.json().catch(() => ({}));
    const message = error?.message ?? detail ?? `The edge answered with status ${response.status}.`;
    if (response.status === 401) this.refused(message);
    throw Object.assign(new Error(message), { status: response.status, code: error?.code });
  }
}
