import { useAgentContext, useFrontendTool } from "@copilotkit/react-core/v2";
import { useState } from "react";
import { z } from "zod";
import { ask, threadPath } from "./edge.js";

/** The agent's todos and files, under a title that the agent can read and change. */
export function Workspace({ agent, thread, isSettled }) {
  const { todos = [], files = {} } = agent.state ?? {};
  const [renamed, setRenamed] = useState();
  const title = renamed ?? thread.metadata.project ?? "Untitled project";

  useAgentContext({ description: "The title of the user's project", value: title });
  useFrontendTool({
    name: "set_title",
    description: "Rename the user's project.",
    parameters: z.object({ title: z.string() }),
    handler: async (args) => {
      await ask("PATCH", threadPath, { metadata: { project: args.title } });
      setRenamed(args.title);
      return "Renamed.";
    },
  });

  // A change of the state goes to the edge with the next run. A run in progress would undo it.
  function addTodo(form) {
    const todo = { content: form.get("todo"), status: "pending" };
    agent.setState({ ...agent.state, todos: [...todos, todo] });
  }
  const saved = isSettled ? (thread.state.todos?.length ?? 0) : todos.length;

  return (
    <aside>
      <h1>{title}</h1>
      <h2>Todos</h2>
      <ul>
        {todos.map((todo, n) => (
          <li key={n} className={todo.status}>
            {todo.content}
            {n >= saved && <small> (not saved until you send a message)</small>}
          </li>
        ))}
      </ul>
      <form action={addTodo}>
        <input
          name="todo"
          aria-label="New todo"
          placeholder="Add a todo"
          required
          disabled={!isSettled}
        />
      </form>
      <h2>Files</h2>
      {Object.entries(files).map(([path, file]) => (
        <details key={path}>
          <summary>{path}</summary>
          <pre>{file.content}</pre>
        </details>
      ))}
    </aside>
  );
}
