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
  #joining;
  #backfilled = new Set();
  #backfilling = false;
  #replaying = new AbortController();

  constructor(api, threadUrl, changed) {
    this.#api = api;
    this.#url = threadUrl;
    this.#changed = changed;
  }

  /** {events, steps, whole, error}, which fills as the run is read. `steps` has the graph's own
   * nodes that have started, each with whether it still runs. */
  of({ runId, endedAt }) {
    return (
      this.#byRun.get(runId) ?? (endedAt ? this.#replay(runId) : { events: [], steps: new Map() })
    );
  }

  /** The thread's stream starts anew, so what it was recording has a gap. */
  rejoin() {
    for (const [runId, { whole }] of this.#byRun) if (!whole) this.#byRun.delete(runId);
    this.#replaying?.abort();
    this.#replaying = new AbortController();
    this.#current = this.#joining = undefined;
  }

  /**
   * A frame of the thread's stream. Up to its first cursor it is snapshots, so what came before
   * that in a run in progress is read apart, while later frames are held.
   */
  take(frame) {
    const started = frame.data.startsWith('{"type":"RUN_STARTED"') && JSON.parse(frame.data).runId;
    if (!frame.id) {
      this.#joining = started || this.#joining;
      return;
    }
    if (started) {
      this.#current = this.#byRun.get(started) ?? this.#begin(started);
    } else if (this.#joining && !isTerminal(JSON.parse(frame.data))) {
      this.#current = this.#replay(this.#joining, frame.id);
      this.#current.held = [];
      this.#joining = undefined;
      return;
    }
    this.#joining = undefined;
    if (this.#current?.held) this.#current.held.push(frame);
    else if (this.#current) this.#record(this.#current, frame);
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
      await this.of({ runId, endedAt }).reading;
    }
    this.#backfilling = false;
  }

  #begin(runId) {
    const recording = { runId, events: [], steps: new Map(), cursors: new Set(), whole: false };
    this.#byRun.set(runId, recording);
    const spare = [...this.#byRun.values()].find((other) => other.whole);
    if (spare && this.#byRun.size > KEPT) this.#byRun.delete(spare.runId);
    return recording;
  }

  /** To its end, or up to a cursor. A browser has too few connections to follow a run twice. */
  #replay(runId, until) {
    const recording = this.#begin(runId);
    recording.reading = this.#read(recording, until, this.#replaying.signal);
    return recording;
  }

  async #read(recording, until, signal) {
    const url = `${this.#url}/runs/${encodeURIComponent(recording.runId)}/events`;
    const enough = new AbortController();
    const ended = AbortSignal.any([signal, enough.signal]);
    const onFrame = (frame) => {
      this.#record(recording, frame);
      if (frame.id === until || recording.whole) enough.abort();
    };
    while (!ended.aborted) {
      await this.#api.read(url, ended, onFrame).catch(({ status, message }) => {
        if (!(status < 500) || status === 429) return;
        Object.assign(recording, { whole: true, error: message });
        enough.abort();
      });
      if (!ended.aborted) await sleep(1000);
    }
    for (const frame of (!signal.aborted && recording.held) || []) this.#record(recording, frame);
    recording.held = undefined;
    this.#changed();
  }

  #record(recording, frame) {
    if (recording.cursors.has(frame.id)) return;
    recording.cursors.add(frame.id);
    const { runId } = recording;
    const event = JSON.parse(frame.data);
    const id = event.toolCallId ?? event.value?.toolCallId;
    const note = this.calls.get(id);
    recording.events.push(event);
    recording.whole = isTerminal(event);
    if (event.stepName && !event.subagentRunId) {
      recording.steps.set(event.stepName, event.type === "STEP_STARTED");
    } else if (event.name === "runwire.tool_started") {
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
    } else if (recording.whole) {
      // A call that was stopped, or that asks a question, ends with its run.
      for (const [call, open] of this.calls) {
        if (open.runId === runId && !open.endedAt)
          this.calls.set(call, { ...open, endedAt: event.timestamp });
      }
    }
    this.#changed();
  }
}
