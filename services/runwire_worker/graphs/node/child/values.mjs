// Values as JSON, and back. `../values.py` is the other side.

import { isDeepStrictEqual } from "node:util";

/** A node may edit a message in place, so this many of the newest are compared in full. */
const RECENT = 16;
/** The key of an object that stands for a message, a command or a `Send`. No user's key has it. */
const TAG = "\u0000";
export const MESSAGE_FIELDS = [
  ...["id", "name", "content", "additional_kwargs", "response_metadata", "usage_metadata"],
  ...["tool_calls", "invalid_tool_calls", "tool_call_chunks", "tool_call_id", "status"],
  ...["artifact", "role"],
];

/** @param {any} value */
export const isMessage = (value) => typeof value?._getType === "function";

export class Encoder {
  /** @type {WeakMap<object, any[]>} The number of each message that was sent, and its fields. */
  #sent = new WeakMap();
  /** @type {Map<unknown, number>} */
  #errors = new Map();
  #count = 0;

  /** @param {any} value @param {object[]} within @returns {any} */
  encode(value, within = []) {
    if (typeof value === "bigint") {
      return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    }
    if (typeof value !== "object" || value === null) return value;
    if (within.includes(value)) return null;
    const inner = [...within, value];
    if (isMessage(value)) return this.#message(value, inner);
    if (value instanceof Error) return `${value.name}(${JSON.stringify(value.message)})`;
    if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
    if (Array.isArray(value) || value instanceof Set) {
      return Array.from(value, (item) => this.encode(item, inner));
    }
    const plain = typeof value.toJSON === "function" ? value.toJSON() : value;
    if (typeof plain !== "object" || plain === null) return plain;
    const entries = plain instanceof Map ? [...plain] : Object.entries(plain);
    return Object.fromEntries(entries.map(([key, item]) => [key, this.encode(item, inner)]));
  }

  /** A chunk of a model's reply, which is never sent twice. @param {any} chunk */
  encodeChunk(chunk) {
    return { [TAG]: "chunk", fields: this.#fields(chunk, []) };
  }

  /** The same error has the same number each time. @param {any} error @returns {any} */
  describeError(error) {
    let cause = error;
    for (let depth = 0; cause?.cause instanceof Error && depth < 20; depth++) cause = cause.cause;
    if (!this.#errors.has(error)) this.#errors.set(error, this.#errors.size);
    return {
      number: this.#errors.get(error),
      name: String(error?.name ?? "Error"),
      message: String(error?.message ?? error),
      stack: String(error?.stack ?? ""),
      status: typeof error?.status === "number" ? error.status : 0,
      headers: Object.fromEntries(
        ["retry-after", "retry-after-ms"].map((name) => [
          name,
          String(error?.headers?.get?.(name) ?? error?.headers?.[name]),
        ]),
      ),
      codes: [error?.code, error?.type, error?.error?.code, error?.error?.type].map(String).join(),
      task: error?.pregelTaskId ?? null,
      refuses_value:
        Array.isArray(error?.issues) || error?.lc_error_code === "MESSAGE_COERCION_FAILURE",
      cause: cause === error ? null : this.describeError(cause),
    };
  }

  /** Every step reports the whole history, so a message goes by number after the first time.
   * @param {any} message @param {object[]} within */
  #message(message, within) {
    const now = [message.id, message.content, message.tool_calls];
    const [number, sent, ...before] = this.#sent.get(message) ?? [];
    const isSame = number && now.every((field, n) => field === before[n]);
    if (isSame && number <= this.#count - RECENT) return { [TAG]: "same", number };
    const fields = this.#fields(message, within);
    if (isSame && isDeepStrictEqual(fields, sent)) return { [TAG]: "same", number };
    this.#sent.set(message, [++this.#count, fields, ...now]);
    return { [TAG]: "message", number: this.#count, fields };
  }

  /** @param {any} message @param {object[]} within */
  #fields(message, within) {
    const fields = MESSAGE_FIELDS.map((name) => [name, this.encode(message[name], within)]);
    return { ...Object.fromEntries(fields), type: message._getType() };
  }
}

/** Whether a value from the parent holds a client's edit. @param {any} value @returns {boolean} */
export const hasEdit = (value) =>
  typeof value === "object" &&
  value !== null &&
  (value[TAG] === "Edit" || Object.values(value).some(hasEdit));

/** @param {any} value @param {import("./loading.mjs").Library} library
 * @param {(key: string, given: any) => any} edit Gives a key's value after a client's edit.
 * @returns {any} */
export function decode(value, library, edit = (_, given) => given) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => decode(item, library, edit));
  const { [TAG]: kind, ...rest } = value;
  const fields = Object.fromEntries(
    Object.entries(rest).map(([k, v]) => [k, decode(v, library, edit)]),
  );
  if (kind === "Edit") return edit(fields.key, fields.value);
  if (kind === "Command") return new library.graph.Command(fields);
  if (kind === "Send") return new library.graph.Send(fields.node, fields.args);
  return kind ? new library.messages[kind](fields) : fields;
}
