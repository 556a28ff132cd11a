// The edge's time, waiting, and repeating while the tab is in view.

const POLL = 2500;

// A Date header has whole seconds, and takes a moment to come.
const TOLERATED_SKEW = 3000;

let skew = 0;

/** The time by the edge's clock, which stamps the events. The browser's own may be wrong. */
export const edgeTime = () => Date.now() + skew;

export function learnTime(response) {
  const found = Date.parse(response.headers.get("Date")) + 500 - Date.now();
  if (Math.abs(found - skew) > TOLERATED_SKEW) skew = found;
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `step` now and then, one at a time, until `signal`. The result asks for one more at once. */
export function poll(step, signal) {
  let wake, again;
  const soon = () => {
    again = true;
    wake?.();
  };
  document.addEventListener("visibilitychange", soon, { signal });
  (async () => {
    while (!signal.aborted) {
      again = false;
      if (!document.hidden) await step();
      if (again) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, POLL);
      });
    }
  })();
  return soon;
}
