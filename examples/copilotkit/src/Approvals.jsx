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

  async function answer(interruptId, label, entry) {
    const given = { ...answers, [interruptId]: { label, entry: { interruptId, ...entry } } };
    setAnswers(given);
    if (!interrupts.every(({ id }) => given[id])) return;
    await run({ resume: Object.values(given).map((one) => one.entry) });
    setAnswers({});
    setSent(true);
  }

  if (!interrupts.length || agent.isRunning || !(isSettled || outage)) return null;
  const card = (interrupt) => {
    const { id, message, metadata, reason } = interrupt;
    const Choices = reason === "input_required" ? Question : Approval;
    return (
      <div className="card" key={id}>
        <p>{message ?? JSON.stringify(metadata.runwire.value)}</p>
        {answers[id] ? (
          <strong>{answers[id].label}</strong>
        ) : (
          <Choices {...interrupt} answer={(...given) => void answer(id, ...given)} />
        )}
      </div>
    );
  };
  return (
    <div className="approvals">
      {interrupts.map(card)}
      {wasSent && (
        <p className="notice" role="alert">
          Your answer was not taken. {error}
        </p>
      )}
    </div>
  );
}

const resolved = (payload) => ({ status: "resolved", payload });

// This rejects a call. If its tool allows no rejection, it ends the turn.
const CANCELLED = { status: "cancelled" };

function Approval({ answer }) {
  return (
    <>
      <button type="button" onClick={() => answer("Approved", resolved({ approved: true }))}>
        Approve
      </button>
      <button type="button" onClick={() => answer("Rejected", CANCELLED)}>
        Reject
      </button>
    </>
  );
}

function Question({ responseSchema, answer }) {
  const wantsJson = Boolean(responseSchema) && responseSchema.type !== "string";
  function submit(event) {
    event.preventDefault();
    const field = event.target.elements.answer;
    try {
      answer(
        `Answered: ${field.value}`,
        resolved(wantsJson ? JSON.parse(field.value) : field.value),
      );
    } catch (error) {
      field.setCustomValidity(`That is not JSON: ${error.message}`);
      field.reportValidity();
    }
  }
  return (
    <form onSubmit={submit}>
      <input
        name="answer"
        aria-label="Answer"
        placeholder={wantsJson ? "As JSON" : ""}
        required
        onInput={({ target }) => target.setCustomValidity("")}
      />
      <button type="submit">Send answer</button>
      <button type="button" onClick={() => answer("Dismissed", CANCELLED)}>
        Dismiss
      </button>
    </form>
  );
}
