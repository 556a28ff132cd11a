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

/** Whether a value holds an object that decides itself what its JSON shows, as a secret does.
 * @param {any} value @param {Set<object>} seen @returns {boolean} */
function hidesSomething(value, seen = new Set()) {
  if (typeof value !== "object" || value === null || seen.has(value)) return false;
  if (value instanceof Date || value instanceof Uint8Array || isMessage(value)) return false;
  if (typeof value.toJSON === "function") return true;
  const items =
    value instanceof Map || value instanceof Set ? value.values() : Object.values(value);
  return [...items].some((item) => hidesSomething(item, seen.add(value)));
}

/** An item comes from one that is equal, or that alone has its `id`. Any other may borrow the types
 * of the one in its place, but nothing that the client has not seen. `item_matching.py` has the same
 * rules for Python.
 * @param {any[]} held @param {any[]} given */
function editedItems(held, given) {
  const byText = groups(held, (item) => textOf(asJson(item)));
  const [byId, sent] = [groups(held, (item) => item?.id), groups(given, textOf)];
  const inPlace = given.length >= held.length ? held : [];
  /** @type {Map<string, number>} */
  const taken = new Map();
  return given.map((item, n) => {
    const text = textOf(item);
    const [equal, named] = [byText.get(text) ?? [], item?.id == null ? [] : byId.get(item.id)];
    taken.set(text, (taken.get(text) ?? -1) + 1);
    if (equal.length > 1 && equal.length === sent.get(text)?.length)
      return equal[taken.get(text) ?? 0];
    if (equal.length === 1) return equal[0];
    if (!equal.length && named?.length === 1) return edited(named[0], item);
    const alike =
      equal[0] ??
      (item?.id == null && !sent.has(textOf(asJson(inPlace[n]))) ? inPlace[n] : undefined);
    if (!hidesSomething(alike)) return edited(alike, item);
    const message = `Item ${n} of a list has changed, and has a hidden value. Give the items an \`id\`.`;
    throw Object.assign(new Error(message), { issues: [] });
  });
}

/** The same for equal JSON, whatever the order of its keys. @param {any} json */
const textOf = (json) =>
  JSON.stringify(json, (_, part) =>
    isObject(part)
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
      : part,
  );

/** @param {any[]} items @param {(item: any) => any} keyOf @returns {Map<any, any[]>} */
function groups(items, keyOf) {
  const grouped = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!grouped.has(key)) grouped.set(key, []);
    grouped.get(key).push(item);
  }
  return grouped;
}
