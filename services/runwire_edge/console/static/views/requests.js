// Hooks that read from the edge. Each gives {value, problem, status, refresh}: the latest value,
// and the message and status of the latest failure.
import { isOutage } from "../api.js";
import { poll, sleep } from "../time.js";
import { useEffect, useRef, useState } from "../vendor/preact.js";

const RETRY_AFTER = 2500;

function useRead(read, inputs, repeat) {
  const [result, setResult] = useState({});
  const again = useRef();
  useEffect(() => {
    const stop = new AbortController();
    const show = (fields) =>
      stop.signal.aborted || setResult((old) => ({ value: old.value, ...fields }));
    const step = () =>
      read().then(
        (value) => show({ value }),
        (error) => {
          show({ problem: error.message, status: error.status });
          return isOutage(error);
        },
      );
    again.current = repeat(step, stop.signal);
    return () => stop.abort();
  }, inputs);
  return { ...result, refresh: () => again.current() };
}

/** Reads every few seconds. */
export const usePolled = (read, inputs) => useRead(read, inputs, poll);

/** Reads when an input changes, and again for as long as the edge is away. */
export const useLoaded = (read, inputs) =>
  useRead(read, inputs, (step, signal) => {
    const persist = async () => {
      while (!signal.aborted && (await step())) await sleep(RETRY_AFTER);
    };
    persist();
    return persist;
  });

/** A change that the user asks for: {run, isBusy, problem}. `run` says whether it has worked. */
export function useAction(api) {
  const [{ isBusy, error }, set] = useState({});
  const isRunning = useRef(false);
  useEffect(() => {
    if (!(error && isOutage(error))) return;
    const clear = () => set({});
    api.events.addEventListener("back", clear);
    return () => api.events.removeEventListener("back", clear);
  }, [api, error]);
  const run = async (action) => {
    if (isRunning.current) return false;
    isRunning.current = true;
    set({ isBusy: true });
    try {
      await action();
      set({});
      return true;
    } catch (error) {
      set({ error });
      return false;
    } finally {
      isRunning.current = false;
    }
  };
  return { run, isBusy, problem: error?.message };
}
