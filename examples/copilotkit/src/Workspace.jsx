import { useAgent, useAgentContext, useFrontendTool } from "@copilotkit/react-core/v2";
import { useState } from "react";
import { z } from "zod";

/** The agent's todos and files, under a title that the agent can read and change. */
export function Workspace({ agentId }) {
  const { agent } = useAgent({ agentId });
  const { todos = [], files = {} } = agent.state ?? {};
  const [title, setTitle] = useState("Untitled project");

  useAgentContext({ description: "The title of the user's project", value: title });
  useFrontendTool({
    name: "set_title",
    description: "Rename the user's project.",
    parameters: z.object({ title: z.string() }),
    handler: async (args) => {
      setTitle(args.title);
      return "Renamed.";
    },
  });

  function addTodo(form) {
    const todo = { content: form.get("todo"), status: "pending" };
    agent.setState({ ...agent.state, todos: [...todos, todo] });
  }

  return (
    <aside>
      <h1>{title}</h1>
      <h2>Todos</h2>
      <ul>
        {todos.map((todo, n) => <li key={n} className={todo.status}>{todo.content}</li>)}
      </ul>
      <form action={addTodo}>
        <input name="todo" aria-label="New todo" placeholder="Add a todo" required />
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
