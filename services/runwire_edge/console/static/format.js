// Values as text.
import { edgeTime } from "./time.js";

export const pretty = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const clock = (at) =>
  new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** A time as the clocks of a zone show it, with the zone's name. */
export const clockIn = (at, timeZone) =>
  new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "long", timeZone });

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, size)) / 3));
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor((ms % 60_000) / 1000)} s`;
}

export function ago(at) {
  const minutes = Math.floor((edgeTime() - at) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 1440) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(at).toLocaleDateString([], { dateStyle: "medium" });
}

/** An estimate, with enough digits to show a part of a cent. */
export const dollars = (amount) =>
  amount > 0 && amount < 0.0001 ? "under $0.0001" : `about $${amount.toFixed(amount < 1 ? 4 : 2)}`;

export function tokens(usages) {
  const sum = (key) => usages.reduce((total, usage) => total + (usage[key] ?? 0), 0);
  const [read, written] = [sum("inputTokens"), sum("outputTokens")];
  return read + written
    ? `${read.toLocaleString("en")} in, ${written.toLocaleString("en")} out`
    : "";
}

/** A number for which `keepsText` holds is shown and sent again as it was written. */
const parseKeeping = (keepsText) => (text) =>
  JSON.parse(text, (_, value, read) =>
    typeof value === "number" && read && keepsText(value, read.source)
      ? // @ts-expect-error TypeScript does not know this function yet.
        JSON.rawJSON(read.source)
      : value,
  );

/** An integer above 2^53, such as an id, keeps its digits. */
export const parseExactly = parseKeeping(
  (value) => Number.isInteger(value) && !Number.isSafeInteger(value),
);

/** For a value that a person edits. There `1.0` must not become `1` either. */
export const parseVerbatim = parseKeeping((value, text) => String(value) !== text);

/** Undefined for text that is not, or not yet, a JSON object. */
export function parseObject(text) {
  try {
    const value = parseVerbatim(text);
    return value && typeof value === "object" && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export const textOf = ({ content }) =>
  Array.isArray(content) ? content.flatMap((part) => part.text ?? []).join("\n") : (content ?? "");

export function withText(message, text) {
  const attached = Array.isArray(message.content)
    ? message.content.filter((part) => part.source)
    : [];
  return { ...message, content: attached.length ? [{ type: "text", text }, ...attached] : text };
}
