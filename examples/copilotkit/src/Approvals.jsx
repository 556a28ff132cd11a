import { useHumanInTheLoop, useInterrupt } from "@copilotkit/react-core/v2";
import { z } from "zod";

/** The two ways in which an agent waits for a person. Both are drawn in the chat. */
export function Approvals({ agentId }) {
  // A backend tool that the agent lists in `interrupt_on`.
  useInterrupt({
    agentId,
    render: ({ interrupts, resolve }) => (
      <>
        {interrupts.map(({ id, message }) => (
          <div className="card" key={id}>
            <p>{message}</p>
            <button onClick={() => resolve({ approved: true }, id)}>Approve</button>
            <button onClick={() => resolve({ approved: false }, id)}>Reject</button>
          </div>
        ))}
      </>
    ),
  });

  // A tool that exists only in this page. The click is its result.
  useHumanInTheLoop({
    name: "choose",
    description: "Ask the user to choose one of a few options.",
    parameters: z.object({ options: z.array(z.string()) }),
    render: ({ args, respond, result }) => (
      <div className="card">
        {respond
          ? args.options.map((option) => (
              <button key={option} onClick={() => respond(option)}>{option}</button>
            ))
          : result && `You chose ${result}.`}
      </div>
    ),
  });
  return null;
}
