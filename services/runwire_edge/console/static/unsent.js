// The message that the user is writing on one thread, until the server has accepted it.
import { keep, recall } from "./drafts.js";
import { textOf } from "./format.js";

/** It tells this load of the page from earlier ones. */
const PAGE = String(performance.timeOrigin);

const nameOf = (part) => part.metadata?.filename ?? part.type;

export class Unsent {
  #key;

  constructor(key) {
    this.#key = key;
  }

  get text() {
    return recall(`text.${this.#key}`) ?? "";
  }

  set text(text) {
    keep(`text.${this.#key}`, text);
  }

  /** The files for the message, as AG-UI parts. */
  get attached() {
    return recall(`attached.${this.#key}`) ?? [];
  }

  set attached(parts) {
    keep(`names.${this.#key}`, parts.map(nameOf));
    keep(`attached.${this.#key}`, parts);
  }

  /** Take the message out of the box. It is kept apart until `settle`, in case of a reload. */
  send(entry) {
    const { runId, message } = entry;
    const names = this.attached.map(nameOf);
    this.text = "";
    this.attached = [];
    const note = (one) => keep(`sending.${this.#key}`, [...this.#sending, { ...one, page: PAGE }]);
    if (!note(entry)) {
      this.settle(entry);
      note({ runId, message: { ...message, content: textOf(message) }, names });
    }
  }

  settle({ runId }) {
    const others = this.#sending.filter((entry) => entry.runId !== runId);
    keep(`sending.${this.#key}`, others);
  }

  giveBack(message) {
    this.text = [textOf(message), this.text].filter(Boolean).join("\n\n");
    const parts = Array.isArray(message.content) ? message.content : [];
    this.attached = [...parts.filter((part) => part.source), ...this.attached];
  }

  /**
   * After a reload, put back what was on its way. Gives the last such entry, and the names of the
   * files that were too large for the browser to keep.
   */
  recover() {
    const sending = this.#sending.filter(({ page }) => page !== PAGE);
    const named = recall(`names.${this.#key}`) ?? [];
    const lost = [...named.slice(this.attached.length), ...sending.flatMap((e) => e.names ?? [])];
    keep(`names.${this.#key}`, this.attached.map(nameOf));
    for (const entry of sending.toReversed()) {
      this.settle(entry);
      this.giveBack(entry.message);
    }
    return { entry: sending.at(-1), lost };
  }

  /** Hand all of it to the box of another thread. */
  moveTo(other) {
    Object.assign(other, { text: this.text, attached: this.attached });
    Object.assign(this, { text: "", attached: [] });
  }

  get #sending() {
    return recall(`sending.${this.#key}`) ?? [];
  }
}
