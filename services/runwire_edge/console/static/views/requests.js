// Hooks that read from the edge. Each gives {value, problem, status, refresh}: the latest value,
// and the message and status of the latest failure.
import { poll } from "../time.js";
import { useEffect, useRef, useState } from "../vendor/preact.js";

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
        ({ message, status }) => show({ problem: message, status }),
      );
    again.current = repeat(step, stop.signal);
    return () => stop.abort();
  }, inputs);
  return { ...result, refresh: () => again.current() };
}

/** Reads every few seconds. */
export const usePolled = (read, inputs) => useRead(read, inputs, poll);

/** Reads when an input changes. */
export const useLoaded = (read, inputs) =>
  useRead(read, inputs, (step) => {
    step();
    return step;
  });
