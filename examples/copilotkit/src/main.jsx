import { CopilotChat, CopilotKitProvider } from "@copilotkit/react-core/v2";
import "@copilotkit/react-core/v2/styles.css";
import { createRoot } from "react-dom/client";
import { Approvals } from "./Approvals.jsx";
import { Workspace } from "./Workspace.jsx";
import "./style.css";

const edge = import.meta.env.VITE_RUNWIRE_URL ?? "http://127.0.0.1:8420";
const agentId = import.meta.env.VITE_RUNWIRE_AGENT ?? "researcher";

// The thread's id lives in the address, so a reload or a second tab opens the same thread.
const threadId = new URLSearchParams(location.search).get("thread") ?? crypto.randomUUID();
history.replaceState(null, "", `?${new URLSearchParams({ thread: threadId })}`);

createRoot(document.getElementById("root")).render(
  <CopilotKitProvider runtimeUrl={`${edge}/copilotkit`} enableInspector={false}>
    <main>
      <CopilotChat agentId={agentId} threadId={threadId} />
      <Workspace agentId={agentId} />
      <Approvals agentId={agentId} />
    </main>
  </CopilotKitProvider>,
);
