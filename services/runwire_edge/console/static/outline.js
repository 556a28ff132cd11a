// A thread's flat list of messages as the page draws it: subagents under their calls.

export class Outline {
  #byOwner = new Map();
  #results = new Map();
  #waiting = new Set();
  #notes = new Map();
  #marks = new Map();
  #session;

  constructor(session) {
    this.#session = session;
    const shown = new Set(session.messages.map(({ id }) => id));
    for (const run of session.summaries.runs.values()) {
      this.#mark(run, shown);
      for (const { toolCallId, outcome, args } of run.calls ?? []) {
        const error = outcome === "raised" ? run.error?.message : undefined;
        const edited = args ?? this.#notes.get(toolCallId)?.args;
        this.#notes.set(toolCallId, { outcome, args: edited, error });
      }
    }
    const issuers = new Map();
    for (const message of session.messages) {
      const owner = message.subagentRunId;
      for (const call of message.toolCalls ?? []) issuers.set(call.id, owner);
      if (message.role === "tool") this.#results.set(message.toolCallId, message);
      else if (this.#byOwner.has(owner)) this.#byOwner.get(owner).push(message);
      else this.#byOwner.set(owner, [message]);
    }
    for (const { toolCallId, subagentRunId } of session.running ? [] : session.interrupts) {
      this.#waiting.add(toolCallId);
      for (let id = subagentRunId; id && !this.#waiting.has(id); id = issuers.get(id)) {
        this.#waiting.add(id);
      }
    }
  }

  /** Of a subagent, or with no id of the agent itself. Results are with their calls. */
  messages(owner) {
    return this.#byOwner.get(owner) ?? [];
  }

  /** What is drawn after a message, or with none before all: {run, part: "questions" | "ending"}. */
  marksAfter(message) {
    return this.#marks.get(message?.id) ?? [];
  }

  /** What is known of a call. `edited` has the arguments that a person gave it. */
  about({ id }) {
    const result = this.#results.get(id);
    const note = this.#session.recordings.calls.get(id);
    const { args: edited, error } = this.#notes.get(id) ?? {};
    return { result, note, status: this.#status(id, result), edited, error };
  }

  #mark(run, shown) {
    const add = (id, part) => {
      if (id !== undefined && !shown.has(id)) return;
      if (!this.#marks.has(id)) this.#marks.set(id, []);
      this.#marks.get(id).push({ run, part });
    };
    if (run.questions) add(run.answeredAfterMessageId, "questions");
    // A retry takes back the text that a failure had cut short. The failure stays in its turn.
    const isTakenBack =
      ["error", "cancelled"].includes(run.status) && !shown.has(run.afterMessageId);
    add(isTakenBack ? run.turnMessageId : run.afterMessageId, "ending");
  }

  #status(id, result) {
    const { outcome } = this.#notes.get(id) ?? {};
    if (result && ["rejected", "answered"].includes(outcome)) return outcome;
    if (result?.id === `${id}:stopped`) return outcome === "raised" ? "error" : "cancelled";
    if (result)
      return result.error || result.metadata?.runwire?.status === "error" ? "error" : "success";
    if (this.#waiting.has(id)) return "interrupted";
    return this.#session.running ? "running" : "pending";
  }
}
