// Where a run's time went, and its raw events.
import { clock, count, dollars, duration, pretty, tokens } from "../format.js";
import { go } from "../place.js";
import { spansOf } from "../spans.js";
import { html, memo, useState } from "../vendor/preact.js";
import { Prompts, Traceback } from "./diagnostics.js";
import { Empty, Fold, Pre, Problem, Status, useNow } from "./widgets.js";

const PAGE = 200;

export function Timeline({ api, caller, agent, session, costs, place }) {
  const { runs } = session;
  const run = runs.find(({ runId }) => runId === place.run) ?? runs[0];
  if (!run) return html`<${Empty} title="No runs yet"><p>Each message starts one.</p><//>`;
  const choose = (event) => go({ ...place, run: event.target.value }, { replace: true });
  return html`<section class="timeline" aria-label="Timeline">
    <div class="buttons">
      <select aria-label="Run" value=${run.runId} onChange=${choose}>
        ${runs.map(({ runId, acceptedAt, status }) => html`<option key=${runId} value=${runId}>${clock(acceptedAt)}: ${status}</option>`)}
      </select>
      ${session.moreRuns && html`<button onClick=${() => session.showMoreRuns()}>List older runs</button>`}
    </div>
    <${Problem}>${place.run && place.run !== run.runId && "The run of this link is not in the list. This is the latest."}<//>
    <${Run} key=${run.runId} run=${run} cost=${costs?.runs[run.runId]} recording=${session.recordings.of(run)} hasNoWorker=${agent?.workers === 0}>
      ${caller?.isAdmin && run.error && html`<${Traceback} api=${api} session=${session} runId=${run.runId} />`}
      ${caller?.isAdmin && html`<${Prompts} api=${api} session=${session} run=${run} />`}
    <//>
  </section>`;
}

function Run({ run, cost, recording, hasNoWorker, children }) {
  const now = useNow(!run.endedAt);
  const spans = spansOf(run, recording.events, run.endedAt ?? now, hasNoWorker);
  const end = spans.reduce((last, span) => Math.max(last, span.end), run.endedAt ?? now);
  const usage = run.usage ?? spans.flatMap((span) => span.call ?? []);
  const facts = {
    Status: html`<${Status} status=${run.status} />`,
    Duration: duration(end - run.acceptedAt),
    Tokens: tokens(usage) || "None reported",
    ...(cost > 0 && { Cost: dollars(cost) }),
    Attempts: run.attempts,
    ...(run.agentVersion && { Version: html`<code>${run.agentVersion}</code>` }),
    "Trace id": html`<code>${run.traceId}</code>`,
    "Run id": html`<code>${run.runId}</code>`,
  };
  const share = (ms) => `${(100 * ms) / Math.max(1, end - run.acceptedAt)}%`;
  return html`
    <dl class="facts">${Object.entries(facts).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>
    <${Problem}>${run.error && `${run.error.message} (${run.error.code})`}<//>
    <${Problem}>${recording.error}<//>
    <ol class="waterfall" aria-label="Waterfall">
      ${spans.map(
        (span) => html`<li data-kind=${span.kind} data-status=${span.status}>
        <span class="label" style=${{ paddingLeft: `${span.depth}rem` }}>
          <span class="name">${span.label}</span>
          ${!["success", undefined].includes(span.status) && html`<${Status} status=${span.status} />`}
        </span>
        <span class="track">
          <span class="bar" style=${{ left: share(span.start - run.acceptedAt), width: share(span.end - span.start) }} />
        </span>
        <span class="time">${span.kind !== "takeover" && duration(span.end - span.start)}</span>
        <span class="detail">${detail(span)}</span>
      </li>`,
      )}
    </ol>
    ${children}
    <${RawEvents} recording=${recording} start=${run.acceptedAt} />`;
}

function detail({ kind, call }) {
  if (kind === "unattended") return "it was lost at some time in this span";
  if (!call) return ["tool", "subagent", "model"].includes(kind) ? kind : "";
  const first = call.firstChunkMs !== undefined && `first after ${duration(call.firstChunkMs)}`;
  return [tokens([call]), first, call.error].filter(Boolean).join("; ");
}

const texts = new WeakMap();
const textOf = (event) =>
  texts.get(event) ?? texts.set(event, JSON.stringify(event).toLowerCase()).get(event);

function RawEvents({ recording: { events, whole }, start }) {
  const [filter, setFilter] = useState("");
  const [shown, setShown] = useState(PAGE);
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const found = [...events.entries()].filter(([, event]) =>
    words.every((word) => textOf(event).includes(word)),
  );
  return html`
    <div class="buttons">
      <h2>Raw events</h2>
      <span class="muted tally">${words.length ? `${found.length} of ` : ""}${count(events.length, "event")}${whole ? "" : " so far"}</span>
      <input type="search" aria-label="Filter events" placeholder="Filter" value=${filter} onInput=${(event) => setFilter(event.target.value)} />
    </div>
    <ol class="events" aria-label="Raw events">
      ${found.slice(0, shown).map(([number, event]) => html`<${RawEvent} key=${number} event=${event} start=${start} />`)}
    </ol>
    ${found.length > shown && html`<button onClick=${() => setShown(shown + 5 * PAGE)}>Show more events</button>`}`;
}

const RawEvent = memo(({ event, start }) => {
  const { type, timestamp, ...rest } = event;
  const summary = html`
    <span class="time">${timestamp && duration(timestamp - start)}</span>
    <code class="name">${type}</code><code class="hint">${JSON.stringify(rest).slice(0, 200)}</code>`;
  return html`<li><${Fold} summary=${summary}>${() => html`<${Pre} text=${pretty(event)} />`}<//></li>`;
});
