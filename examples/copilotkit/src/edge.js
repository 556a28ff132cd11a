// Which edge, agent and thread this page shows, and plain requests to that edge.

export const edge = import.meta.env.VITE_RUNWIRE_URL || "http://127.0.0.1:8420";
export const agentId = import.meta.env.VITE_RUNWIRE_AGENT || "researcher";

// The thread's id lives in the address, so a reload or a second tab opens the same thread.
export const threadId = new URLSearchParams(location.search).get("thread") || crypto.randomUUID();
history.replaceState(null, "", `?${new URLSearchParams({ thread: threadId })}`);

export const threadPath = `/agents/${encodeURIComponent(agentId)}/threads/${encodeURIComponent(threadId)}`;

/** The answer as JSON. An error has the edge's message, and its `status`. */
export async function ask(method, path, body) {
  const headers = body && { "Content-Type": "application/json" };
  const request = fetch(edge + path, { method, headers, body: JSON.stringify(body) });
  const response = await request.catch((cause) => {
    throw new Error(`The edge at ${edge} cannot be reached.`, { cause });
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The edge answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}
