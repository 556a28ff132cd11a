// How a run ended: its failure or its stop, or its tokens and the feedback on its answer.
import { tokens } from "../format.js";
import { linkTo } from "../place.js";
import { html } from "../vendor/preact.js";

export function Ending({ run, session, place, readOnly }) {
  const canRetry = !readOnly && !session.busy && run.runId === session.runs[0]?.runId;
  const retry = canRetry && html`<button class="link" onClick=${() => session.retry()}>Retry</button>`;
  if (run.status === "error") {
    return html`<p class="problem">
      The run failed: ${run.error.message} <code>${run.error.code}</code>${" "}
      <a href=${linkTo({ ...place, view: "timeline", run: run.runId })}>See its timeline</a> ${retry}
    </p>`;
  }
  if (run.status === "cancelled") return html`<p class="activity">The run was stopped. ${retry}</p>`;
  if (run.status !== "success" || readOnly) return null;
  const rate = (label, score) =>
    html`<button class="link" aria-pressed=${run.feedback?.score === score} onClick=${() => session.rate(run, score)}>${label}</button>`;
  const used = tokens(run.usage ?? []);
  return html`<p class="ending">
    ${rate("Good answer", 1)}${rate("Bad answer", 0)}${used && html`<span class="time">Tokens: ${used}</span>`}
  </p>`;
}
