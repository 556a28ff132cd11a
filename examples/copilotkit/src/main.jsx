import { CopilotKitProvider } from "@copilotkit/react-core/v2";
import "@copilotkit/react-core/v2/styles.css";
import { createRoot } from "react-dom/client";
import { App } from "./App.jsx";
import { agentId, ask, edge } from "./edge.js";
import "./style.css";

const root = createRoot(document.getElementById("root"));

const showProblem = (text) =>
  root.render(
    <p className="notice" role="alert">
      {text} <a href={location.href}>Reload</a>
    </p>,
  );

// CopilotKit draws nothing for an agent that it does not know, so look first.
ask("GET", "/agents").then(
  ({ agents }) => {
    const names = agents.map(({ name }) => name);
    if (!names.includes(agentId)) {
      return showProblem(
        `The edge has no agent "${agentId}". It has: ${names.join(", ") || "none"}.`,
      );
    }
    root.render(
      <CopilotKitProvider runtimeUrl={`${edge}/copilotkit`} enableInspector={false}>
        <App />
      </CopilotKitProvider>,
    );
  },
  (error) => showProblem(error.message),
);
