// Applies a client's edit of a value's JSON to the value itself. JSON has no Set, Map, bytes or
// message, so each part that the client left alone stays the object that it was.
import { isDeepStrictEqual } from "node:util";
import { decode, Encoder, hasEdit, isMessage, MESSAGE_FIELDS } from "./values.mjs";

/** @param {any} value */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {any} value */
const asJson = (value) => new Encoder().encode(value);

/** A client has a message's fields in Python's form, in which an absent one is null.
 * @param {any} held @param {any} given */
function editedMessage(held, given) {
  if (given.type !== held._getType()) return given;
  const fields = MESSAGE_FIELDS.map((name) => [
    name,
    name in given ? edited(held[name], given[name] ?? undefined) : held[name],
  ]);
  return new held.constructor(Object.fromEntries(fields));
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
  if (isMessage(held) && isObject(given)) return editedMessage(held, given);
  if (isDeepStrictEqual(asJson(held), given)) return held;
  if (Array.isArray(given) && (Array.isArray(held) || held instanceof Set)) {
    const items = editedItems([...held], given);
    return held instanceof Set ? new Set(items) : items;
  }
  if (!isObject(held) || !isObject(given)) return given;
  const entries = held instanceof Map ? [...held] : Object.entries(held);
  const before = new Map(entries.map(([key, item]) => [String(key), { key, item }]));
  /** @type {[any, any][]} */
  const after = Object.entries(given).map(([name, item]) => {
    const old = before.get(name);
    return old ? [old.key, edited(old.item, item)] : [name, item];
  });
  return held instanceof Map ? new Map(after) : Object.fromEntries(after);
}

/** An item can move. A changed one is taken for an edit of the one in its place, unless some are gone.
 * @param {any[]} held @param {any[]} given */
function editedItems(held, given) {
  /** @param {any} item */
  const nameOf = (item) => item?.id ?? JSON.stringify(asJson(item));
  const named = new Map(held.map((item) => [nameOf(item), item]));
  const inPlace = given.length >= held.length ? held : [];
  return given.map((item, n) => edited(named.get(nameOf(item)) ?? inPlace[n], item));
}
