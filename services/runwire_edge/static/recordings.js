// The raw events of runs, and what only they say of a tool call: its time and its live output.
import { pretty } from "./format.js";
import { sleep } from "./time.js";

const KEPT = 30;
const BACKFILLED = 20;

export const isTerminal = ({ type }) => type === "RUN_FINISHED" || type === "RUN_ERROR";

export class Recordings {
  /** By tool call: {runId, startedAt, endedAt, output}. Each change is a new object. */
  calls = new Map();

  #api;
  #url;
  #changed;
  #byRun = new Map();
  #current;
  #joined = false;
  #backfilled = new Set();
  #backfilling = false;
  #replaying = new AbortController();

  constructor(api, threadUrl, changed) {
    this.#api = api;
    this.#url = threadUrl;
    this.#changed = changed;
  }

  /** {events, whole, error}, which fills as the run is read. */
  of(runId) {
    return this.#byRun.get(runId) ?? this.#replay(runId);
  }

  /** The thread's stream starts anew, so what it was recording has a gap. */
  rejoin() {
    for (const [runId, { whole }] of this.#byRun) if (!whole) this.#byRun.delete(runId);
    this.#replaying?.abort();
    this.#replaying = new AbortController();
    this.#current = undefined;
    this.#joined = false;
  }

  /** An event of the thread's stream. Its first run comes as snapshots, and is read apart. */
  take(event) {
    if (event.type === "RUN_STARTED") {
      const follows = this.#joined && !this.#byRun.has(event.runId);
      this.#current = follows ? this.#begin(event.runId) : undefined;
      if (!this.#joined && event.timestamp) this.of(event.runId);
      this.#joined ||= !/:history:\d+$/.test(event.runId);
    }
    if (this.#current) this.#record(this.#current, event);
  }

  /** History holds no times, so the latest runs are read for those of their calls. */
  async backfill(runs, messages) {
    if (this.#backfilling || !messages.some((message) => message.toolCalls?.length)) return;
    const { signal } = this.#replaying;
    this.#backfilling = true;
    for (const { runId, endedAt } of runs.slice(0, BACKFILLED)) {
      if (signal.aborted) break;
      if (!endedAt || this.#backfilled.has(runId)) continue;
      this.#backfilled.add(runId);
      await this.of(runId).reading;
    }
    this.#backfilling = false;
  }

  #begin(runId) {
    const recording = { runId, events: [], whole: false };
    this.#byRun.set(runId, recording);
    const spare = [...this.#byRun.values()].find((other) => other.whole);
    if (spare && this.#byRun.size > KEPT) this.#byRun.delete(spare.runId);
    return recording;
  }

  #replay(runId) {
    const recording = this.#begin(runId);
    recording.reading = this.#read(recording, this.#replaying.signal);
    return recording;
  }

  async #read(recording, signal) {
    const url = `${this.#url}/runs/${encodeURIComponent(recording.runId)}/events`;
    while (!recording.whole && !signal.aborted) {
      let number = 0;
      try {
        for await (const event of this.#api.events(url, signal)) {
          if (++number > recording.events.length) this.#record(recording, event);
        }
      } catch ({ status, message }) {
        if (status < 500 && status !== 429)
          Object.assign(recording, { whole: true, error: message });
        this.#changed();
      }
      if (!recording.whole) await sleep(1000);
    }
  }

  #record(recording, event) {
    const { runId } = recording;
    const id = event.toolCallId ?? event.value?.toolCallId;
    const note = this.calls.get(id);
    recording.events.push(event);
    recording.whole = isTerminal(event);
    if (event.name === "runwire.tool_started") {
      // A call starts again after an interrupt or a takeover, and older runs are read later.
      if (!(note?.startedAt > event.timestamp)) {
        this.calls.set(id, { runId, startedAt: event.timestamp, output: "" });
      }
    } else if (note?.runId === runId && event.name === "runwire.tool_output") {
      const { delta } = event.value;
      const text = typeof delta === "string" ? delta : `${pretty(delta)}\n`;
      this.calls.set(id, { ...note, output: note.output + text });
    } else if (note?.runId === runId && event.type === "TOOL_CALL_RESULT") {
      this.calls.set(id, { ...note, endedAt: event.timestamp });
    }
    this.#changed();
  }
}
