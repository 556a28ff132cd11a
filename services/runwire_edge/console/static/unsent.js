// Text that is not yet in its thread. It outlives a visit elsewhere, a new token and a reload.

const kept = new Map();

export function recall(key) {
  if (!kept.has(key)) kept.set(key, JSON.parse(sessionStorage.getItem(`runwire.${key}`) ?? "null"));
  return kept.get(key);
}

/** A string or a list. */
export function keep(key, value) {
  kept.set(key, value);
  sessionStorage.removeItem(`runwire.${key}`);
  try {
    if (value.length) sessionStorage.setItem(`runwire.${key}`, JSON.stringify(value));
  } catch {
    // Above the browser's quota, it lasts as long as the page.
  }
}

/** What one user has typed is not shown to the next. `token` is a JWT or an API key. */
export function keepFor(token) {
  let user = token;
  try {
    user = JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).sub;
  } catch {
    // An API key names no user, so it stands for one.
  }
  if (recall("user") !== user) forgetAll();
  keep("user", user);
}

export function forgetAll() {
  kept.clear();
  sessionStorage.clear();
}
