import { randomUUID } from "@ag-ui/client";
import { PASSING, backOff, refusal } from "./http.js";

const pathOf = (...parts) => parts.map((part) => `/${encodeURIComponent(part)}`).join("");
const threadPath = (agent, ...rest) => pathOf("agents", agent, "threads", ...rest);

/** Finds and manages threads. Every request is safe to repeat, and is repeated while it fails. */
export class RunwireClient {
  #url;
  #headers;
  #patience;
  #fetch;

  constructor({
    url,
    headers = {},
    patience = 60_000,
    fetch = (...given) => globalThis.fetch(...given),
  }) {
    this.#url = url.replace(/\/+$/, "");
    this.#headers = headers;
    this.#patience = patience;
    this.#fetch = fetch;
  }

  async agents() {
    return (await this.#request("GET", "/agents")).agents;
  }

  inbox() {
    return this.#pages("/inbox", "waiting");
  }

  threads(agent, { metadata = {}, ...filters } = {}) {
    const byMetadata = Object.entries(metadata).map(([key, value]) => [`metadata.${key}`, value]);
    const given = Object.entries(filters).filter(([, value]) => value != null);
    return this.#pages(threadPath(agent), "threads", [...given, ...byMetadata]);
  }

  thread(agent, threadId) {
    return this.#request("GET", threadPath(agent, threadId));
  }

  runs(agent, threadId) {
    return this.#pages(threadPath(agent, threadId, "runs"), "runs");
  }

  steer(agent, threadId, content) {
    const messages = [{ id: randomUUID(), role: "user", content }];
    const path = `${pathOf("agents", agent, "runs")}?if_busy=steer`;
    const body = { threadId, runId: randomUUID(), messages };
    return this.#request("POST", path, body, { Prefer: "respond-async" });
  }

  abort(agent, threadId, runId, { children = false } = {}) {
    const path = threadPath(agent, threadId, "runs", runId, "abort");
    return this.#request("POST", `${path}?children=${children}`);
  }

  updateThread(agent, threadId, changes) {
    return this.#request("PATCH", threadPath(agent, threadId), changes);
  }

  async copyThread(agent, threadId, to = randomUUID()) {
    const path = threadPath(agent, threadId, "copy");
    return (await this.#request("POST", path, { threadId: to })).threadId;
  }

  deleteThread(agent, threadId) {
    return this.#request("DELETE", threadPath(agent, threadId));
  }

  readToken(agent, threadId, { ttl } = {}) {
    const query = ttl === undefined ? "" : `?ttl=${encodeURIComponent(ttl)}`;
    return this.#request("POST", threadPath(agent, threadId, "tokens") + query);
  }

  feedback(agent, threadId, runId, feedback) {
    return this.#request("PUT", threadPath(agent, threadId, "runs", runId, "feedback"), feedback);
  }

  async *#pages(path, field, filters = []) {
    const query = new URLSearchParams(filters);
    for (;;) {
      const page = await this.#request("GET", `${path}?${query}`);
      yield* page[field];
      if (!page.nextCursor) return;
      query.set("cursor", page.nextCursor);
    }
  }

  async #request(method, path, body, more = {}) {
    const type = body && { "Content-Type": "application/json" };
    const headers = { ...type, ...more, ...this.#headers };
    const init = { method, headers, body: body && JSON.stringify(body) };
    for (const began = Date.now(); ; await backOff(Date.now() - began)) {
      try {
        const response = await this.#fetch(this.#url + path, init);
        if (!response.ok) throw await refusal(response);
        return response.status === 204 ? undefined : await response.json();
      } catch (error) {
        const passing = error.status === undefined || PASSING.includes(error.status);
        if (!passing || Date.now() - began >= this.#patience) throw error;
      }
    }
  }
}
