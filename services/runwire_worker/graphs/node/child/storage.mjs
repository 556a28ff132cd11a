// A checkpointer and a store that forward to the parent. The parent keeps a channel's value as the
// bytes that LangGraph's serializer gave.
import { isMessage } from "./values.mjs";

/** @typedef {import("./exchange.mjs").Exchange} Exchange */

const PLACE = ["thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map"];

/** A config with only the keys that name a checkpoint. @param {any} config */
export function placeOf(config) {
  if (!config) return null;
  const given = PLACE.map((key) => [key, config.configurable?.[key]]);
  return { configurable: Object.fromEntries(given.filter(([, value]) => value != null)) };
}

/** @template T @param {Record<string, any>} object @param {(value: any) => Promise<T>} change */
async function mapValues(object, change) {
  const pairs = Object.entries(object).map(async ([key, value]) => [key, await change(value)]);
  return Object.fromEntries(await Promise.all(pairs));
}

/** A reducer would give them random ids, and only after the write is stored.
 * @param {any[][]} writes @param {string} task */
function nameMessages(writes, task) {
  const written = writes
    .filter(([channel]) => channel === "messages")
    .flatMap(([, value]) => value);
  written.forEach((message, n) => {
    if (isMessage(message) && !message.id) message._updateId(`${task}:${n}`);
  });
}

/** @param {any} library @param {Exchange} exchange */
export function makeSaver(library, exchange) {
  const saver = new library.graph.BaseCheckpointSaver();

  /** @param {any} value */
  async function dump(value) {
    const [kind, bytes] = await saver.serde.dumpsTyped(value);
    return [kind, Buffer.from(bytes).toString(kind === "json" ? "utf8" : "base64")];
  }

  /** @param {[string, string]} stored */
  const load = ([kind, text]) =>
    saver.serde.loadsTyped(
      kind,
      kind === "json" ? text : Uint8Array.from(Buffer.from(text, "base64")),
    );

  /** @param {any[][]} writes */
  const loadWrites = (writes) =>
    Promise.all(writes.map(async ([task, channel, value]) => [task, channel, await load(value)]));

  /** @param {any} found */
  async function loadTuple([config, checkpoint, metadata, parentConfig, writes]) {
    checkpoint.channel_values = await mapValues(checkpoint.channel_values, load);
    const pendingWrites = await loadWrites(writes);
    return { config, checkpoint, metadata, parentConfig: parentConfig ?? undefined, pendingWrites };
  }

  return Object.assign(saver, {
    /** It has a random part, so that two branches never give one version two values.
     * @param {string | undefined} current */
    getNextVersion(current) {
      const number = String(Number.parseInt(current || "0", 10) + 1).padStart(9, "0");
      return `${number}.${Math.random().toString(16).slice(2, 10)}`;
    },

    /** @param {any} config */
    async getTuple(config) {
      const found = await exchange.ask("get", placeOf(config));
      return found ? loadTuple(found) : undefined;
    },

    /** @param {any} config @param {any} options */
    async *list(config, { filter, before, limit } = {}) {
      const all = await exchange.ask("list", placeOf(config), filter, placeOf(before), limit);
      for (const found of all) yield await loadTuple(found);
    },

    /** @param {any} config @param {any} checkpoint @param {any} metadata @param {any} versions */
    async put(config, checkpoint, metadata, versions) {
      const all = Object.entries(checkpoint.channel_values);
      const changed = Object.fromEntries(all.filter(([channel]) => channel in versions));
      const sent = { ...checkpoint, channel_values: await mapValues(changed, dump) };
      // With the run's id in its metadata, a checkpoint makes the same input continue the run.
      const about = { ...placeOf(config), metadata: exchange.values.encode(config.metadata ?? {}) };
      return exchange.ask("put", about, sent, exchange.values.encode(metadata), versions);
    },

    /** @param {any} config @param {any[][]} writes @param {string} task @param {string} path */
    async putWrites(config, writes, task, path = "") {
      nameMessages(writes, task);
      const dumped = await Promise.all(
        writes.map(async ([name, value]) => [name, await dump(value)]),
      );
      exchange.send(["ask", 0, "put_writes", [placeOf(config), dumped, task, path]]);
    },

    /** @param {{config: any, channels: string[]}} wanted */
    async getDeltaChannelHistory({ config, channels }) {
      return mapValues(await exchange.ask("history", placeOf(config), channels), async (found) => ({
        writes: await loadWrites(found.writes),
        ...(found.seed && { seed: await load(found.seed) }),
      }));
    },
  });
}

/** @param {any} found @returns {any} */
function withDates(found) {
  if (Array.isArray(found)) return found.map(withDates);
  if (!found?.created_at) return found;
  const { created_at, updated_at, ...item } = found;
  return { ...item, createdAt: new Date(created_at), updatedAt: new Date(updated_at) };
}

/** @param {any} library @param {Exchange} exchange */
export function makeStore(library, exchange) {
  return Object.assign(new library.graph.BaseStore(), {
    /** @param {any[]} operations */
    batch: async (operations) =>
      withDates(await exchange.ask("store", JSON.parse(JSON.stringify(operations)))),
  });
}
