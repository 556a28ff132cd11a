import { HttpAgent, runHttpRequest, transformHttpEventStream } from "@ag-ui/client";
import { EventSourceParserStream } from "eventsource-parser/stream";

import { PASSING, backOff, refusal } from "./http.js";

export { RunwireClient } from "./client.js";

// An edge sends a keep-alive every 15 s by default.
const SILENCE = 90_000;

export class StreamCutError extends Error {
  name = "StreamCutError";
}

export class RunwireAgent extends HttpAgent {
  // No private fields: AbstractAgent.clone() makes its copy without calling a constructor.
  constructor(config) {
    super(config);
    this.patience = config.patience ?? 60_000;
  }

  runAgent({ runContext, config, retry, ifBusy, ...parameters } = {}, subscriber) {
    this.ifBusy = ifBusy;
    this.link = this.stopEarly = undefined;
    const ours = {
      ...(runContext && { context: runContext }),
      ...(config && { config }),
      ...(retry && { runwire: { retry: true } }),
    };
    if (Object.keys(ours).length) {
      parameters.forwardedProps = { ...parameters.forwardedProps, ...ours };
    }
    // A run that failed has closed its interrupts, but the stock client still holds them.
    if (retry) this.pendingInterrupts = [];
    return super.runAgent(parameters, subscriber);
  }

  run(input) {
    const link = linkTo(this, input.threadId, input.runId);
    const path = `/runs/${encodeURIComponent(input.runId)}`;
    const post = (url, init) => link.open(path, withIfBusy(url, this.ifBusy), init);
    return super.run.call(Object.create(this, { fetch: { value: post } }), input);
  }

  connectAgent(parameters, subscriber) {
    this.link = this.stopEarly = undefined;
    this.follow = parameters?.follow ?? false;
    this.abortController = new AbortController();
    return super.connectAgent(parameters, subscriber);
  }

  connect({ threadId, messages }) {
    const link = linkTo(this, threadId);
    link.options = { follow: this.follow ?? false, reset: messages?.length !== 0 };
    return transformHttpEventStream(runHttpRequest(() => link.open("")));
  }

  abortRun() {
    // The stock client awaits its subscribers before it opens a stream.
    if (this.link) this.link.abortRun();
    else this.stopEarly = true;
  }

  async detachActiveRun() {
    const link = this.link;
    await super.detachActiveRun();
    link?.close();
  }

  clone() {
    return Object.assign(super.clone(), { patience: this.patience });
  }
}

function withIfBusy(url, ifBusy) {
  if (!ifBusy) return url;
  const changed = new URL(url, globalThis.location?.href);
  changed.searchParams.set("if_busy", ifBusy);
  return changed.href;
}

function linkTo(agent, threadId, runId) {
  agent.link = new Link(agent, threadId, runId);
  if (agent.stopEarly) agent.link.abortRun();
  agent.stopEarly = false;
  return agent.link;
}

/** One stream of events, over as many connections as it takes. */
class Link {
  options = {};
  #agent;
  #threadId;
  #runId;
  #cursor;
  #known;
  #announce;
  #failingSince;
  #closing = new AbortController();

  constructor(agent, threadId, runId) {
    this.#agent = agent;
    this.#threadId = threadId;
    this.#runId = runId;
    this.#known = new Promise((resolve) => (this.#announce = resolve));
    const { signal } = agent.abortController;
    signal.addEventListener("abort", () => this.#closing.abort(signal.reason), { once: true });
  }

  /** A response whose body has no cuts. `url` and `init` are the POST that starts a run. */
  async open(path, url, init) {
    const request = () => {
      if (url && !this.#cursor) return this.#fetch(url, init);
      const cursor = this.#cursor ? { "Last-Event-ID": this.#cursor } : {};
      return this.#fetch(this.#url(`${path}/events`, this.options), {
        headers: { ...this.#agent.headers, ...cursor },
      });
    };
    const first = await this.#persist(request);
    if (url) this.#announce();
    if (!first.ok) return first;
    const frames = this.#frames(first, request);
    const body = new ReadableStream({
      pull: async (controller) => {
        const { done, value } = await frames.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => this.close(),
    });
    return new Response(body.pipeThrough(new TextEncoderStream()), {
      headers: { "Content-Type": "text/event-stream" },
    });
  }

  /** The edge must know a run before it can stop it. With none in progress this does nothing. */
  async abortRun() {
    await this.#known;
    if (this.#runId === undefined) return;
    const url = this.#url(`/runs/${encodeURIComponent(this.#runId)}/abort`);
    try {
      const init = { method: "POST", headers: this.#agent.headers };
      const response = await this.#persist(() => this.#fetch(url, init));
      if (!response.ok) throw await refusal(response);
    } catch (cause) {
      this.#closing.abort(new Error(`The run was not stopped: ${cause.message}`, { cause }));
    }
  }

  close() {
    this.#closing.abort();
  }

  async *#frames(response, request) {
    while (response.status !== 204) {
      if (!response.ok) throw await refusal(response);
      let cause = new Error("the stream ended early");
      try {
        yield* this.#read(response.body);
        // A proxy can turn a cut into a clean close.
        if (this.#runId === undefined && !this.options.follow) return;
      } catch (error) {
        cause = error;
      }
      await this.#pause(cause);
      response = await this.#persist(request);
    }
  }

  /** Events with no cursor wait for the next one, because a reconnect repeats them. */
  async *#read(body) {
    const silent = new AbortController();
    let timer;
    const listen = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silent.abort(new Error("the edge went silent")), SILENCE);
    };
    const heard = () => {
      this.#failingSince = undefined;
      listen();
    };
    const reader = body
      .pipeThrough(new TextDecoderStream(), { signal: silent.signal })
      .pipeThrough(new EventSourceParserStream({ onComment: heard }))
      .getReader();
    listen();
    try {
      for (let held = []; ; ) {
        const { done, value } = await reader.read();
        if (done) return;
        heard();
        held.push(value.data);
        if (!value.id) continue;
        this.#cursor = value.id;
        for (const data of held) {
          if (data.startsWith('{"type":"RUN_')) this.#track(JSON.parse(data));
        }
        this.#announce();
        for (const data of held.splice(0)) yield `data: ${data}\n\n`;
      }
    } finally {
      clearTimeout(timer);
    }
  }

  #track({ type, runId }) {
    this.#runId = type === "RUN_STARTED" ? runId : undefined;
  }

  async #persist(request) {
    for (;;) {
      let cause;
      try {
        const response = await request();
        if (!PASSING.includes(response.status)) return response;
        cause = await refusal(response);
      } catch (error) {
        cause = error;
      }
      await this.#pause(cause);
    }
  }

  async #pause(cause) {
    this.#closing.signal.throwIfAborted();
    this.#failingSince ??= Date.now();
    const failing = Date.now() - this.#failingSince;
    if (failing >= this.#agent.patience) {
      throw new StreamCutError(`Cannot reach the edge: ${cause.message}`, { cause });
    }
    await backOff(failing);
  }

  #fetch(url, init) {
    return this.#agent.fetch(url, { ...init, signal: this.#closing.signal });
  }

  /** A route of the thread, with the options that the agent's own URL has. */
  #url(path, options = {}) {
    const url = new URL(this.#agent.url, globalThis.location?.href);
    const thread = `/threads/${encodeURIComponent(this.#threadId)}`;
    url.pathname = url.pathname.replace(/\/runs\/?$/, "") + thread + path;
    for (const [name, value] of Object.entries(options)) url.searchParams.set(name, value);
    return url.href;
  }
}
