import { useDefaultRenderTool, useHumanInTheLoop } from "@copilotkit/react-core/v2";
import { createContext, useContext } from "react";
import { z } from "zod";

/** What `useStoredThread` gives. CopilotKit draws the calls, so they get it by context. */
export const StoredThread = createContext();

const OUTCOMES = { rejected: "Rejected", answered: "Answered", raised: "Failed" };

/** CopilotKit knows only whether a call has a result. The edge knows what became of it. */
function labelOf(id, hasResult, { agent, thread, outage }) {
  const note = thread.runs.flatMap((run) => run.calls ?? []).findLast((c) => c.toolCallId === id);
  const result = agent.messages.find((message) => message.toolCallId === id);
  if (OUTCOMES[note?.outcome]) return OUTCOMES[note.outcome];
  if (result?.id === `${id}:stopped`) return "Stopped";
  if (agent.isRunning) return hasResult ? "Returned" : "Running";
  if (thread.interrupts.some((one) => [one.toolCallId, one.subagentRunId].includes(id)))
    return "Waits for you";
  if (outage) return "Not known yet";
  const stored = thread.messages.find((message) => message.toolCallId === id);
  if (!stored) return "Pending";
  return stored.metadata?.runwire?.status === "error" ? "Failed" : "Done";
}

function Call({ name, toolCallId, parameters, result }) {
  const label = labelOf(toolCallId, result !== undefined, useContext(StoredThread));
  return (
    <details className="card call">
      <summary>
        <code>{name}</code> <span>{label}</span>
      </summary>
      <pre>{JSON.stringify(parameters, null, 2)}</pre>
      {result && <pre>{result}</pre>}
    </details>
  );
}

/** How tool calls are drawn in the chat. */
export function Tools() {
  // The agent's own tools.
  useDefaultRenderTool({ render: (call) => <Call {...call} /> });

  // A tool that exists only in this page. The click is its result.
  useHumanInTheLoop({
    name: "choose",
    description: "Ask the user to choose one of a few options.",
    parameters: z.object({ options: z.array(z.string()) }),
    render: ({ args, respond, result }) => (
      <div className="card">
        {respond
          ? args.options.map((option) => (
              <button type="button" key={option} onClick={() => respond(option)}>
                {option}
              </button>
            ))
          : result && `You chose ${result}.`}
      </div>
    ),
  });
  return null;
}
