// One open thread. The page is only ever a viewer: it starts runs without watching them, and
// learns of them from the thread's stream, as every other tab does.
import { isOutage, newId, path } from "./api.js";
import { keep, recall } from "./drafts.js";
import { Recordings, isTerminal } from "./recordings.js";
import { Summaries } from "./summaries.js";
import { poll, sleep } from "./time.js";
import { Unsent } from "./unsent.js";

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
  /** The id of the run that the stream is in. */
  running;
  /** Runs that this page has sent and not yet seen end: {runId, stored, message?, steers?}. */
  outbox;
  /** Answers are on their way, and the server has not yet said whether they count. */
  isAnswering = false;
  notice = "";
  /** Why the edge cannot serve the thread now, such as that NATS is away. */
  outage = "";
  /** new, loading, live, reconnecting or missing. */
  status = "new";

  #api;
  #listener;
  #viewer;
  #failed;
  #isOutageNotice = false;
  #lastEnd;
  #starting;
  #wantedRuns = RUNS_PAGE;
  #refresh = () => {};
  #closing = new AbortController();

  /** `listener` has changed(), typed() for the draft, and moved() for what listings show. */
  constructor(api, agent, threadId, isNew, listener) {
    this.#api = api;
    this.#listener = listener;
    this.agent = agent;
    this.threadId = threadId;
    this.url = path(agent, "threads", threadId);
    this.outbox = recall(`outbox.${this.url}`) ?? [];
    this.recordings = new Recordings(api, this.url, listener.changed);
    this.summaries = new Summaries(api, this.url);
    // A new thread gets another id at each visit, so its box is the agent's.
    this.unsent = new Unsent(isNew ? path(agent) : this.url);
    const { entry, lost } = this.unsent.recover();
    this.#failed = entry;
    if (entry) this.notice = "The page was left while this message was on its way.";
    if (lost.length)
      this.notice = `The browser could not keep ${lost.join(", ")}. Attach it again.`;
    api.events.addEventListener("back", () => this.#isOutageNotice && this.dismiss(), {
      signal: this.#closing.signal,
    });
  }

  get busy() {
    const isSending = this.isAnswering || this.outbox.length > 0;
    return Boolean(this.running) || isSending || this.runs.some((run) => !run.endedAt);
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
    this.unsent.text = draft;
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
    this.#isOutageNotice = false;
    this.#set({ notice: "" });
  }

  /** With `steers`, it reaches a running agent before its next model call. */
  async send(text, steers = false) {
    // A request that failed may have been stored. Under the same ids it cannot count twice.
    const box = this.unsent;
    const parts = [...(text.trim() ? [{ type: "text", text }] : []), ...box.attached];
    const content = box.attached.length ? parts : text;
    const same = JSON.stringify(this.#failed?.message.content) === JSON.stringify(content);
    const fresh = { runId: newId(), message: { id: newId(), role: "user", content } };
    const entry = { ...(same ? this.#failed : fresh), steers };
    box.send(entry);
    this.#listener.typed();
    this.#failed = (await this.#start(entry)) ? undefined : entry;
    box.settle(entry);
    if (this.#failed) this.#giveBack(entry.message);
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
      this.summaries.noteFeedback(await this.#api.call("PUT", url, { body: { score } }));
    });
  }

  attach(attached) {
    this.unsent.attached = attached;
    this.#listener.changed();
  }

  /** Says whether the server has taken the answers. If it has not, the user is told why. */
  async resume(resume) {
    let refused = [];
    this.#set({ isAnswering: true });
    const wasSent = await this.attempt(async () => {
      refused = [...(await this.#api.answer(this.agent, this.threadId, resume)).values()];
      const late = refused.find(({ code }) => code === "already_answered");
      if (late) throw Object.assign(new Error(late.message), { status: 409 });
    });
    this.#set({ isAnswering: false });
    this.#listener.moved();
    return wasSent && refused.length === 0;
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
      this.#isOutageNotice = isOutage(error);
      this.#set({ notice: error.message });
      return false;
    } finally {
      this.#refresh();
    }
  }

  async #start(entry) {
    const { runId, message, state, rewinds, retry, steers } = entry;
    const messages = message ? [message] : [];
    // A retry with no context keeps that of the run before it.
    const context = this.recalled("context");
    const forwardedProps = {
      ...(Object.keys(context).length > 0 && { context }),
      ...(rewinds && { runwire: { edit: true } }),
      ...(retry && { runwire: { retry } }),
    };
    const input = { threadId: this.threadId, runId, messages, state, forwardedProps };
    this.#setOutbox([...this.outbox, entry]);
    const stored = await this.attempt(
      () => (this.#starting = this.#api.start(this.agent, input, steers ? "steer" : "enqueue")),
    );
    entry.stored = stored;
    this.#setOutbox(this.outbox.filter((other) => stored || other !== entry));
    if (stored && this.status === "new") {
      const own = new Unsent(this.url);
      this.unsent.moveTo(own);
      this.unsent = own;
      this.open();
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
    this.unsent.giveBack(message);
    this.#listener.typed();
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
      const wrong = event.value.filter(
        ({ code }) => !["unanswered", "already_answered"].includes(code),
      );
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
      await this.summaries.update();
      for (const run of items) this.summaries.noteFeedback(run);
      const unstarted = items.every((run) => run.status === "queued");
      this.#set({ runs: items, moreRuns: more, outage: "", ...(unstarted && this.#loaded()) });
    } catch (error) {
      // With no answer at all, the stream reports on the connection.
      const why = error.code === "unavailable" ? "The edge cannot reach NATS." : error.message;
      if (error.status !== 404) return this.#set({ outage: error.status ? why : "" });
      if (await this.#awaitsFirstRun()) return this.#set({ outage: "", ...this.#loaded() });
      this.close();
      this.#set({ status: "missing" });
      return;
    }
    for (const entry of sent) await this.#settle(entry);
    this.recordings.backfill(this.runs, this.messages);
  }

  /** The LangGraph API creates a thread before its first run, as for a cron. */
  async #awaitsFirstRun() {
    if (this.runs.length) return false;
    const url = `threads/${encodeURIComponent(this.threadId)}/runs`;
    const runs = await this.#api.call("GET", url).catch(() => undefined);
    // That run may have begun since this session asked.
    return runs?.length === 0 || (Boolean(runs) && (await this.#exists()));
  }

  #exists() {
    return this.#api.call("GET", `${this.url}/runs?limit=1`).then(Boolean, () => false);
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
