// How a run ended: its failure or its stop, what it used, and the feedback on its answer.
import { dollars, tokens } from "../format.js";
import { linkTo } from "../place.js";
import { html } from "../vendor/preact.js";

/** Tokens, and their cost where all models have a price. */
export function usageText(usage, cost) {
  const used = tokens(usage);
  return used && `Tokens: ${used}${cost == null ? "" : ` · ${dollars(cost)}`}`;
}

export function Ending({ run, cost, session, place, readOnly }) {
  const canRetry = !readOnly && !session.busy && run.runId === session.runs[0]?.runId;
  const retry =
    canRetry && html`<button class="link" onClick=${() => session.retry()}>Retry</button>`;
  const used = html`<span class="time">${usageText(run.usage ?? [], cost)}</span>`;
  if (run.status === "error") {
    return html`<p class="problem">
      The run failed: ${run.error.message} <code>${run.error.code}</code>${" "}
      <a href=${linkTo({ ...place, view: "timeline", run: run.runId })}>See its timeline</a> ${retry} ${used}
    </p>`;
  }
  if (run.status === "cancelled")
    return html`<p class="activity">The run was stopped. ${retry}${used}</p>`;
  if (run.status !== "success") return null;
  const rate = (label, score) =>
    !readOnly &&
    html`<button class="link" aria-pressed=${run.feedback?.score === score} onClick=${() => session.rate(run, score)}>${label}</button>`;
  return html`<p class="ending">
    ${rate("Good answer", 1)}${rate("Bad answer", 0)}${used}
    ${run.attempts > 1 && html`<span class="time">It outlived a lost worker.</span>`}
  </p>`;
}
