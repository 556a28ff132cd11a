// One operation's conversation with the parent.
import { Encoder } from "./values.mjs";

const TOKEN_DELAY_MS = 40;

/** @type {Set<Exchange>} */
const waiting = new Set();

function flushWaiting() {
  for (const exchange of waiting) exchange.flush();
}

export class Exchange {
  values = new Encoder();
  aborter = new AbortController();
  /** Called when the parent asks the graph to stop, after its step or before a node.
   * @type {(controls: {drain: boolean, stop_before: string[]}) => void} */
  onControls = () => {};
  /** @type {any[][]} */
  #records = [];
  /** @type {Map<number, {resolve: (value: any) => void, reject: (error: Error) => void}>} */
  #questions = new Map();
  #asked = 0;
  #closed = false;
  #soon = false;
  #write;

  /** @param {(text: string, now: boolean) => void} write */
  constructor(write) {
    this.#write = write;
  }

  /** Send a record in this turn of the event loop. @param {any[]} record */
  send(record) {
    if (this.#closed) return;
    this.#records.push(record);
    if (this.#soon) return;
    this.#soon = true;
    setImmediate(() => this.flush());
  }

  /** Send a token of plain text with its neighbours. @param {string} call @param {string} text */
  sendText(call, text) {
    const last = this.#records.at(-1);
    if (last?.[0] === "text" && last[1] === call) last[2] += text;
    else if (!this.#closed) this.#records.push(["text", call, text]);
    if (!waiting.size) setTimeout(flushWaiting, TOKEN_DELAY_MS);
    waiting.add(this);
  }

  flush(now = false) {
    this.#soon = false;
    waiting.delete(this);
    if (this.#records.length) this.#write(JSON.stringify(this.#records.splice(0)), now);
  }

  /** Call a method of the parent. @param {string} method @param {...any} given */
  ask(method, ...given) {
    if (this.#closed) return Promise.reject(new Error("The run has ended."));
    const number = ++this.#asked;
    this.send(["ask", number, method, given]);
    return new Promise((resolve, reject) => this.#questions.set(number, { resolve, reject }));
  }

  /** @param {any} message */
  receive(message) {
    if (message.controls) return this.onControls(message.controls);
    if (message.abort) {
      this.aborter.abort();
      return this.close();
    }
    const question = this.#questions.get(message.answer);
    this.#questions.delete(message.answer);
    if (message.error) question?.reject(new Error(message.error));
    else question?.resolve(message.value);
  }

  /** End the operation with an error, whatever it does from now on. @param {Error} error */
  fail(error) {
    if (this.#closed) return;
    this.send(["failed", this.values.describeError(error)]);
    this.close();
    this.aborter.abort();
  }

  close() {
    this.#closed = true;
    this.flush();
    for (const { reject } of this.#questions.values()) reject(new Error("The run has ended."));
    this.#questions.clear();
  }
}
