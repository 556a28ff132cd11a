import { CopilotChat } from "@copilotkit/react-core/v2";
import { Approvals } from "./Approvals.jsx";
import { agentId, threadId } from "./edge.js";
import { Notice } from "./Notice.jsx";
import { StoredThread, Tools } from "./Tools.jsx";
import { Unsent } from "./Unsent.jsx";
import { useStoredThread } from "./useStoredThread.js";
import { Workspace } from "./Workspace.jsx";

// CopilotKit would show a new message as sent, but it sends none while an interrupt is open.
const WAITING = {
  textArea: { disabled: true, placeholder: "Answer the agent first." },
  sendButton: { disabled: true },
};

export function App() {
  const stored = useStoredThread();
  const { interrupts } = stored.thread;
  const isWaiting = interrupts.length > 0 && !stored.agent.isRunning;
  return (
    <main>
      <section>
        <StoredThread.Provider value={stored}>
          <CopilotChat
            agentId={agentId}
            threadId={threadId}
            input={isWaiting ? WAITING : undefined}
          />
        </StoredThread.Provider>
        <Unsent {...stored} />
        <Notice {...stored} />
        <Approvals key={JSON.stringify(interrupts)} {...stored} />
      </section>
      <Workspace {...stored} />
      <Tools />
    </main>
  );
}
