/** Says so whenever the chat is not what it seems: cut off, failed or stopped. */
export function Notice({ thread, isSettled, outage, run }) {
  const show = (text, action, options) => (
    <p className="notice" role="alert">
      {text}
      {action && (
        <button type="button" onClick={() => run(options)}>
          {action}
        </button>
      )}
    </p>
  );
  if (outage) return show(`${outage} The chat may be incomplete. Trying again…`);
  if (!isSettled || thread.interrupts.length) return null;

  const last = thread.runs.at(-1);
  if (last && !last.endedAt) return show("The connection was lost. Joining the run again…");
  const retry = { forwardedProps: { runwire: { retry: true } } };
  if (last?.status === "error")
    return show(`The run failed: ${last.error.message}`, "Retry", retry);
  if (last?.status === "cancelled") return show("The run was stopped.", "Retry", retry);
  return null;
}
