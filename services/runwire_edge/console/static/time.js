// Waiting, and repeating while the tab is in view.

const POLL = 2500;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `step` now and then, one at a time, until `signal`. The result asks for one more at once. */
export function poll(step, signal) {
  let wake, again;
  const soon = () => ((again = true), wake?.());
  document.addEventListener("visibilitychange", soon, { signal });
  (async () => {
    while (!signal.aborted) {
      again = false;
      if (!document.hidden) await step();
      if (!again) await new Promise((resolve) => setTimeout((wake = resolve), POLL));
    }
  })();
  return soon;
}
