// Applies a client's edit of a value's JSON to the value itself. JSON has no Set, Map, bytes or
// message, so each part that the client left alone stays the object that it was.
import { isDeepStrictEqual } from "node:util";
import { decode, Encoder, hasEdit, isMessage } from "./values.mjs";

/** @param {any} value */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {any} held @param {any} given @returns {boolean} */
function isUnchanged(held, given) {
  if (isMessage(held)) {
    return held.id === (given?.id ?? undefined) && isDeepStrictEqual(held.content, given?.content);
  }
  return isDeepStrictEqual(new Encoder().encode(held), given);
}

/** Decodes an input or an update, and applies the edits in it to the graph's state.
 * @param {any} value @param {any} graph @param {any} config
 * @param {import("./loading.mjs").Library} library */
export async function decodeWithEdits(value, graph, config, library) {
  const held = hasEdit(value) ? (await graph.getState(config)).values : {};
  return decode(value, library, (key, given) => edited(held[key], given));
}

/** @param {any} held @param {any} given @returns {any} */
function edited(held, given) {
  if (isUnchanged(held, given)) return held;
  if (Array.isArray(given) && (Array.isArray(held) || held instanceof Set)) {
    const items = editedItems([...held], given);
    return held instanceof Set ? new Set(items) : items;
  }
  if (!isObject(held) || !isObject(given) || isMessage(held)) return given;
  const entries = held instanceof Map ? [...held] : Object.entries(held);
  const before = new Map(entries.map(([key, item]) => [String(key), { key, item }]));
  /** @type {[any, any][]} */
  const after = Object.entries(given).map(([name, item]) => {
    const old = before.get(name);
    return old ? [old.key, edited(old.item, item)] : [name, item];
  });
  return held instanceof Map ? new Map(after) : Object.fromEntries(after);
}

/** An item can move. A changed one is taken for an edit of the one in its place.
 * @param {any[]} held @param {any[]} given */
function editedItems(held, given) {
  /** @param {any} item */
  const nameOf = (item) => item?.id ?? JSON.stringify(new Encoder().encode(item));
  const named = new Map(held.map((item) => [nameOf(item), item]));
  return given.map((item, n) => edited(named.get(nameOf(item)) ?? held[n], item));
}
