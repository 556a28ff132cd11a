// All that the user has typed and the server has not yet accepted. It outlives a visit elsewhere, a
// new token and a reload. It belongs to one user, and goes when another signs in.
import { parseVerbatim } from "./format.js";
import { useState } from "./vendor/preact.js";

const PREFIX = "runwire.draft.";
const USER = "runwire.user";
const kept = new Map();

const storedKeys = () =>
  Object.keys(sessionStorage).flatMap((key) =>
    key.startsWith(PREFIX) ? key.slice(PREFIX.length) : [],
  );

export function recall(key) {
  if (!kept.has(key)) kept.set(key, parseVerbatim(sessionStorage.getItem(PREFIX + key) ?? "null"));
  return kept.get(key) ?? undefined;
}

/** Returns false if the value is above the browser's quota. It then lasts as long as the page. */
export function keep(key, value) {
  kept.set(key, value);
  sessionStorage.removeItem(PREFIX + key);
  try {
    if (value !== undefined && value !== "")
      sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

const keysUnder = (start) =>
  [...new Set([...storedKeys(), ...kept.keys()])].filter((key) => key.startsWith(start));

export const recallUnder = (start) => keysUnder(start).flatMap((key) => recall(key) ?? []);

export function forgetUnder(start) {
  for (const key of keysUnder(start)) keep(key, undefined);
}

/** As `useState`. To set `undefined` drops the draft. */
export function useDraft(key, initial) {
  const [, redraw] = useState();
  const set = (value) => {
    keep(key, value);
    redraw({});
  };
  return [recall(key) ?? initial, set];
}

/** Call this before anything is drawn, with the id that the edge has given. */
export function keepFor(userId) {
  const user = JSON.stringify(userId);
  if (sessionStorage.getItem(USER) !== user) forgetUnder("");
  sessionStorage.setItem(USER, user);
}
