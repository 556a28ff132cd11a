// What a run did beyond its messages: the questions that it answered, how it ended, what it used.
import { dollars, pretty, tokens } from "../format.js";
import { linkTo } from "../place.js";
import { html } from "../vendor/preact.js";
import { Traceback } from "./diagnostics.js";
import { Pre } from "./widgets.js";

/** Tokens, and their cost where all models have a price. */
export function usageText(usage, cost) {
  const used = tokens(usage);
  return used && `Tokens: ${used}${cost == null ? "" : ` · ${dollars(cost)}`}`;
}

export function Questions({ questions }) {
  const reply = ({ cancelled, answer }) => {
    if (cancelled) return html`<span class="muted">Dismissed</span>`;
    if (answer === undefined) return html`<span class="muted">Answered</span>`;
    const isVerdict = typeof answer?.approved === "boolean" && Object.keys(answer).length === 1;
    return isVerdict ? (answer.approved ? "Yes" : "No") : pretty(answer);
  };
  return questions.map(
    (one) => html`<dl class="answered">
      <dt class="plain" dir="auto">${pretty(one.question ?? "The agent asked for input")}</dt>
      <dd class="plain" dir="auto">${reply(one)}</dd>
    </dl>`,
  );
}

/** A graph with no messages has its input and its result in their place. */
export function Ending({ run, ...rest }) {
  const part = (title, value) =>
    value !== undefined && html`<h4>${title}</h4><${Pre} text=${pretty(value)} />`;
  const outcome = html`<${Outcome} run=${run} ...${rest} />`;
  if (run.input === undefined && run.result === undefined) return outcome;
  return html`<article class="card exchange" aria-label="Run">
    ${part("Input", run.input)}${part("Result", run.result)}${outcome}
  </article>`;
}

function Outcome({ api, caller, run, cost, session, place, readOnly }) {
  const canRetry = !readOnly && !session.busy && run.runId === session.runs[0]?.runId;
  const retry =
    canRetry && html`<button class="link" onClick=${() => session.retry()}>Retry</button>`;
  const used = html`<span class="time">${usageText(run.usage ?? [], cost)}</span>`;
  // A copy has only the summary of its source's runs.
  const isThere = run.attempts !== undefined;
  if (run.status === "error") {
    const timeline = linkTo({ ...place, view: "timeline", run: run.runId });
    return html`<p class="problem">
      The run failed: ${run.error.message} <code>${run.error.code}</code>${" "}
      ${isThere && html`<a href=${timeline}>See its timeline</a>`} ${retry} ${used}
    </p>
    ${isThere && caller?.isAdmin && html`<${Traceback} api=${api} session=${session} runId=${run.runId} />`}`;
  }
  if (run.status === "cancelled")
    return html`<p class="activity">The run was stopped. ${retry}${used}</p>`;
  if (!run.usage?.length && (run.status !== "success" || !isThere)) return null;
  const rate = (label, score) =>
    !readOnly &&
    run.status === "success" &&
    html`<button class="link" aria-pressed=${run.feedback?.score === score} onClick=${() => session.rate(run, score)}>${label}</button>`;
  return html`<p class="ending">
    ${rate("Good answer", 1)}${rate("Bad answer", 0)}${used}
    ${run.attempts > 1 && html`<span class="time">It outlived a lost worker.</span>`}
  </p>`;
}
