// A thread's flat list of messages as the page draws it: subagents under their calls.

export class Outline {
  #byOwner = new Map();
  #results = new Map();
  #waiting = new Set();
  #notes = new Map();
  #runs = new Map();
  #session;

  constructor(session) {
    this.#session = session;
    for (const run of session.known.values()) {
      if (run.lastMessageId) this.#runs.set(run.lastMessageId, run);
      for (const { toolCallId, outcome, args } of run.calls ?? []) {
        this.#notes.set(toolCallId, { outcome, args: args ?? this.#notes.get(toolCallId)?.args });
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

  /** The last run that ended with this message. */
  runEndingAt({ id }) {
    return this.#runs.get(id);
  }

  /** What is known of a call. `edited` has the arguments that a person gave it. */
  about({ id }) {
    const result = this.#results.get(id);
    const note = this.#session.recordings.calls.get(id);
    return { result, note, status: this.#status(id, result), edited: this.#notes.get(id)?.args };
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
