// One open thread. The page is only ever a viewer: it starts runs without watching them, and
// learns of them from the thread's stream, as every other tab does.
import { newId, path } from "./api.js";
import { textOf } from "./format.js";
import { Recordings, isTerminal } from "./recordings.js";
import { poll, sleep } from "./time.js";
import { keep, recall } from "./unsent.js";

const RUNS_PAGE = 25;
// A browser has six connections for a host, so a tab that is out of view gives its own back.
const HIDDEN_PATIENCE = 10_000;

export class Session {
  messages = [];
  state = {};
  interrupts = [];
  /** By interrupt, why its last answer was refused. */
  problems = new Map();
  /** Newest first. */
  runs = [];
  moreRuns = false;
  /** Every run that has been read, by id. Old ones still mark their messages and calls. */
  known = new Map();
  /** The files for the next message, as AG-UI parts. */
  attached = [];
  /** The id of the run that the stream is in. */
  running;
  /** Runs that this page has sent and not yet seen end: {runId, stored, message?, resume?}. */
  outbox;
  notice = "";
  /** Why the edge cannot serve the thread now, such as that NATS is away. */
  outage = "";
  /** new, loading, live, reconnecting or missing. */
  status = "new";

  #api;
  #listener;
  #viewer;
  #failed;
  #lastEnd;
  #starting;
  #wantedRuns = RUNS_PAGE;
  #refresh = () => {};
  #closing = new AbortController();

  /** `listener` has changed(), typed() for the draft, and moved() for what listings show. */
  constructor(api, agent, threadId, listener) {
    this.#api = api;
    this.#listener = listener;
    this.agent = agent;
    this.threadId = threadId;
    this.url = path(agent, "threads", threadId);
    this.outbox = recall(`outbox.${this.url}`) ?? [];
    this.recordings = new Recordings(api, this.url, listener.changed);
  }

  get draft() {
    return recall(this.#draftKey) ?? "";
  }

  get #draftKey() {
    return `draft.${this.status === "new" ? path(this.agent) : this.url}`;
  }

  get busy() {
    return Boolean(this.running || this.outbox.length || this.runs.some((run) => !run.endedAt));
  }

  open() {
    const { signal } = this.#closing;
    if (this.status !== "new" || signal.aborted) return;
    let timer;
    const shownOrHidden = () => {
      clearTimeout(timer);
      if (document.hidden) timer = setTimeout(() => this.#leave(), HIDDEN_PATIENCE);
      else if (!this.#viewer) this.#follow();
    };
    document.addEventListener("visibilitychange", shownOrHidden, { signal });
    if ([".", ".."].includes(this.threadId)) return this.#set({ status: "missing" });
    this.#set({ status: "loading" });
    this.#refresh = poll(() => this.#readRuns(), signal);
    shownOrHidden();
  }

  close() {
    this.#closing.abort();
    this.#leave();
  }

  type(draft) {
    keep(this.#draftKey, draft);
    this.#listener.typed();
  }

  /** The values of a form, which are kept for all threads of the agent. */
  recalled(form) {
    return Object.fromEntries(recall(`${form}.${path(this.agent)}`) ?? []);
  }

  remember(form, values) {
    const given = Object.entries(values).filter(([, value]) => value !== undefined);
    keep(`${form}.${path(this.agent)}`, given);
    this.#listener.typed();
  }

  dismiss() {
    this.#set({ notice: "" });
  }

  async send(text) {
    // A request that failed may have been stored. Under the same ids it cannot count twice.
    const parts = [...(text.trim() ? [{ type: "text", text }] : []), ...this.attached];
    const content = this.attached.length ? parts : text;
    const same = JSON.stringify(this.#failed?.message.content) === JSON.stringify(content);
    const message = { id: newId(), role: "user", content };
    const entry = same ? this.#failed : { runId: newId(), message };
    this.type("");
    this.attach([]);
    this.#failed = (await this.#start(entry)) ? undefined : entry;
    if (this.#failed) this.#giveBack(message);
  }

  /** A user message with its own content regenerates from there, and with another it is an edit. */
  rewind({ id, content }) {
    return this.#start({ runId: newId(), message: { id, role: "user", content }, rewinds: true });
  }

  /** Start a graph that takes no messages. */
  submit(state) {
    return this.#start({ runId: newId(), state });
  }

  /** The last run goes on from its checkpoint. */
  retry() {
    return this.#start({ runId: newId(), retry: true });
  }

  rate({ runId }, score) {
    const url = `${this.url}/runs/${encodeURIComponent(runId)}/feedback`;
    return this.attempt(async () => {
      this.known.set(runId, await this.#api.call("PUT", url, { body: { score } }));
    });
  }

  attach(attached) {
    this.#set({ attached });
  }

  resume(resume) {
    return this.#start({ runId: newId(), resume });
  }

  /** The queued runs go first, or the next one would start. */
  stop() {
    return this.attempt(async () => {
      await this.#starting?.catch(() => {});
      const { items } = await this.#api.newest(`${this.url}/runs`, "runs", this.#wantedRuns);
      for (const { runId } of items.filter((run) => !run.endedAt)) {
        await this.#api.call("POST", `${this.url}/runs/${encodeURIComponent(runId)}/abort`);
      }
    });
  }

  showMoreRuns() {
    this.#wantedRuns += RUNS_PAGE;
    this.#refresh();
  }

  /** Says whether an action worked. If it did not, the user is told why. */
  async attempt(action) {
    this.dismiss();
    try {
      await action();
      return true;
    } catch (error) {
      this.#set({ notice: error.message });
      return false;
    } finally {
      this.#refresh();
    }
  }

  async #start(entry) {
    const { runId, message, state, resume, rewinds, retry } = entry;
    const messages = message ? [message] : [];
    // An answer or a retry with no props keeps those of the run before it.
    const context = resume || retry ? {} : this.recalled("context");
    const forwardedProps = {
      ...(Object.keys(context).length > 0 && { context }),
      ...(rewinds && { runwire: { edit: true } }),
      ...(retry && { runwire: { retry } }),
    };
    const input = { threadId: this.threadId, runId, messages, state, resume, forwardedProps };
    this.#setOutbox([...this.outbox, entry]);
    const stored = await this.attempt(() => (this.#starting = this.#api.start(this.agent, input)));
    entry.stored = stored;
    this.#setOutbox(this.outbox.filter((other) => stored || other !== entry));
    if (stored && this.status === "new") {
      const typedSince = this.draft;
      this.type("");
      this.open();
      this.type(typedSince);
    }
    this.#listener.moved();
    return stored;
  }

  #setOutbox(outbox) {
    keep(
      `outbox.${this.url}`,
      outbox.filter(({ stored, message }) => stored && message),
    );
    this.#set({ outbox });
  }

  #giveBack(message) {
    this.type([textOf(message), this.draft].filter(Boolean).join("\n\n"));
    const parts = Array.isArray(message.content) ? message.content : [];
    this.attach([...parts.filter((part) => part.source), ...this.attached]);
  }

  async #follow() {
    let joined = false;
    const onConnected = (connected) => {
      if (viewer !== this.#viewer) return;
      if (connected && this.status === "reconnecting") this.#set({ status: "live" });
      if (!connected && joined) this.#set({ status: "reconnecting" });
      joined = true;
    };
    const onFrame = (frame) => viewer === this.#viewer && this.recordings.take(frame);
    const viewer = this.#api.viewer(this.agent, this.threadId, onConnected, onFrame);
    this.#viewer = viewer;
    this.recordings.rejoin();
    const subscriber = {
      onEvent: ({ event }) => this.#take(event),
      onStateChanged: ({ state }) => this.#set({ state: state ?? {} }),
      onMessagesChanged: ({ messages }) => {
        if (messages[0]?.id !== "runwire:reset")
          this.#set({ messages: [...messages], ...this.#loaded() });
      },
    };
    // It ends only when its cursor is refused. A new viewer needs none.
    await viewer.connectAgent({ follow: true }, subscriber).catch(() => {});
    if (viewer !== this.#viewer) return;
    this.#set({ status: "reconnecting" });
    this.#refresh();
    await sleep(1000);
    if (viewer === this.#viewer) this.#follow();
  }

  #leave() {
    this.#viewer?.detachActiveRun();
    this.#viewer = undefined;
    this.recordings.rejoin();
  }

  #loaded() {
    return this.status === "loading" ? { status: "live" } : {};
  }

  #take(event) {
    if (event.type === "RUN_STARTED") {
      this.#set({ running: event.runId, problems: new Map() });
    } else if (event.name === "runwire.resume_refused") {
      const wrong = event.value.filter(({ code }) => code !== "unanswered");
      this.#set({ problems: new Map(wrong.map((why) => [why.interruptId, why.message])) });
      return;
    } else if (isTerminal(event)) {
      this.#set({ running: undefined, ...this.#loaded() });
      this.#ended(event.outcome);
    } else {
      return;
    }
    this.#refresh();
    this.#listener.moved();
  }

  /** A run that was stopped or failed may or may not have used up the open interrupts. */
  async #ended(outcome) {
    const turn = {};
    this.#lastEnd = turn;
    const sure = outcome && outcome.type !== "cancelled";
    const unsure = () => this.#api.call("GET", this.url).catch(() => this);
    const { interrupts = [] } = sure ? outcome : await unsure();
    if (turn === this.#lastEnd) this.#set({ interrupts });
  }

  async #readRuns() {
    const sent = this.outbox.filter(({ stored }) => stored);
    try {
      const { items, more } = await this.#api.newest(`${this.url}/runs`, "runs", this.#wantedRuns);
      const hasOlder = more && !this.known.size;
      const all = hasOlder && (await this.#api.newest(`${this.url}/runs`, "runs", Infinity)).items;
      for (const run of (all || items).toReversed()) this.known.set(run.runId, run);
      const unstarted = items.every((run) => run.status === "queued");
      this.#set({ runs: items, moreRuns: more, outage: "", ...(unstarted && this.#loaded()) });
    } catch (error) {
      // With no answer at all, the stream reports on the connection.
      const why = error.code === "unavailable" ? "The edge cannot reach NATS." : error.message;
      if (error.status !== 404) return this.#set({ outage: error.status ? why : "" });
      this.close();
      this.#set({ status: "missing" });
      return;
    }
    for (const entry of sent) await this.#settle(entry);
    this.recordings.backfill(this.runs, this.messages);
  }

  /** Text that never reached the thread goes back to the composer. */
  async #settle(entry) {
    const { runId, message, rewinds } = entry;
    // One that is no longer listed has ended long ago.
    const run = this.runs.find((listed) => listed.runId === runId) ?? { runId, endedAt: 1 };
    if (!run.endedAt) return;
    const recording = this.recordings.of(run);
    await recording.reading;
    if (!recording.whole || this.#closing.signal.aborted) return;
    this.#setOutbox(this.outbox.filter((other) => other !== entry));
    const taken = recording.events.some((event) =>
      rewinds ? event.type === "STATE_SNAPSHOT" : event.input?.messages.length,
    );
    if (!message || taken || recording.error) return;
    this.#giveBack(message);
    this.#set({ notice: "Your message was not added to the thread." });
  }

  #set(fields) {
    Object.assign(this, fields);
    this.#listener.changed();
  }
}
