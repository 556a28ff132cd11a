import { useState } from "react";

/**
 * The gated tools and the questions that the agent waits for. One run answers all of them.
 *
 * CopilotKit's `useInterrupt` works with Runwire too, but it drops its cards when a request fails.
 * These come from the stored thread, so they stay until the edge has taken the answers.
 */
export function Approvals({ agent, thread: { interrupts }, isSettled, outage, error, run }) {
  const [answers, setAnswers] = useState({});
  const [wasSent, setSent] = useState(false);

  async function answer(id, label, payload) {
    const given = { ...answers, [id]: { label, payload } };
    setAnswers(given);
    if (!interrupts.every((interrupt) => given[interrupt.id])) return;
    const resume = interrupts.map(({ id }) => ({
      interruptId: id,
      status: "resolved",
      payload: given[id].payload,
    }));
    await run({ resume });
    setAnswers({});
    setSent(true);
  }

  if (!interrupts.length || agent.isRunning || !(isSettled || outage)) return null;
  return (
    <div className="approvals">
      {interrupts.map(({ id, message, metadata }) => (
        <div className="card" key={id}>
          <p>{message ?? JSON.stringify(metadata.runwire.value)}</p>
          {answers[id] ? (
            <strong>{answers[id].label}</strong>
          ) : (
            <Choices kind={metadata.runwire.kind} answer={(...given) => answer(id, ...given)} />
          )}
        </div>
      ))}
      {wasSent && (
        <p className="notice" role="alert">
          Your answer was not taken. {error}
        </p>
      )}
    </div>
  );
}

function Choices({ kind, answer }) {
  if (kind === "question") {
    return (
      <form action={(form) => void answer(`Answered: ${form.get("answer")}`, form.get("answer"))}>
        <input name="answer" aria-label="Answer" required />
        <button type="submit">Send answer</button>
      </form>
    );
  }
  return (
    <>
      <button type="button" onClick={() => answer("Approved", { approved: true })}>
        Approve
      </button>
      <button type="button" onClick={() => answer("Rejected", { approved: false })}>
        Reject
      </button>
    </>
  );
}
