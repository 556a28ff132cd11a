import { useAgent, useCopilotKit } from "@copilotkit/react-core/v2";
import { useEffect, useState } from "react";
import { agentId, ask, threadPath } from "./edge.js";

const NEW_THREAD = { messages: [], state: {}, interrupts: [], metadata: {}, runs: [] };
const PAUSE = 1000;

/**
 * The thread as the edge has stored it. CopilotKit does not tell a stream that was cut from one that
 * ended, and forgets a failure at a reload. So this reads the thread whenever a stream is over, and
 * joins the run again if this page has not seen its end.
 */
export function useStoredThread() {
  const { agent } = useAgent({ agentId });
  const { copilotkit } = useCopilotKit();
  const [{ thread, outage }, setRead] = useState({});
  const [isReading, setReading] = useState(false);
  const [error, setError] = useState();

  useEffect(() => {
    let timer;
    let latest;
    let streamed;
    let ended;

    async function read() {
      const mine = {};
      latest = mine;
      const found = await ask("GET", threadPath).then(
        (thread) => ({ thread }),
        ({ status, message }) => (status === 404 ? { thread: NEW_THREAD } : { outage: message }),
      );
      if (mine !== latest) return;
      setRead((old) => ({ thread: old.thread, ...found }));
      setReading(false);
      const last = found.thread?.runs.at(-1);
      if (found.outage) timer = setTimeout(read, PAUSE);
      else if (last && (!last.endedAt || last.runId !== ended)) {
        timer = setTimeout(() => copilotkit.connectAgent({ agent }), PAUSE);
      }
    }

    const stop = () => {
      clearTimeout(timer);
      latest = undefined;
    };
    const noteEnd = () => {
      ended = streamed;
    };
    const subscriptions = [
      agent.subscribe({
        onRunInitialized: () => {
          stop();
          setReading(true);
          setError();
        },
        onRunStartedEvent: ({ event }) => {
          streamed = event.runId;
          ended = undefined;
        },
        onCustomEvent: ({ event: { name, value } }) => {
          if (name === "runwire.resume_refused")
            setError(value.map(({ message }) => message).join(" "));
        },
        onRunFinishedEvent: noteEnd,
        onRunErrorEvent: noteEnd,
        onRunFinalized: () => void read(),
      }),
      copilotkit.subscribe({ onError: (event) => setError(event.error.message) }),
    ];
    return () => {
      stop();
      for (const subscription of subscriptions) subscription.unsubscribe();
    };
  }, [agent, copilotkit]);

  return {
    agent,
    thread: thread ?? NEW_THREAD,
    /** No stream is open, and `thread` was read after the last one. */
    isSettled: Boolean(thread) && !isReading && !outage,
    outage,
    /** Why this page's last request failed. */
    error,
    run: (options) => copilotkit.runAgent({ agent, ...options }),
  };
}
