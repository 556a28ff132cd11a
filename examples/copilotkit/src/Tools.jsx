import { useDefaultRenderTool, useHumanInTheLoop } from "@copilotkit/react-core/v2";
import { z } from "zod";

/** How tool calls are drawn in the chat. */
export function Tools() {
  // The agent's own tools.
  useDefaultRenderTool();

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
