// What only admins see of a run: its traceback, and what each model call was sent.
import { clock, count, pretty } from "../format.js";
import { html } from "../vendor/preact.js";
import { useLoaded } from "./requests.js";
import { Fold, Pre, Problem } from "./widgets.js";

/** It is read only once its fold is opened. */
function Loaded({ api, url, draw }) {
  const { value, problem } = useLoaded(() => api.call("GET", url), [api, url]);
  if (problem) return html`<${Problem}>${problem}<//>`;
  return value ? draw(value) : html`<p class="muted">Loading…</p>`;
}

const urlOf = (session, runId) => `${session.url}/runs/${encodeURIComponent(runId)}`;

export function Traceback({ api, session, runId }) {
  const draw = ({ failure }) =>
    failure
      ? html`${failure.node && html`<p class="muted">In <code>${failure.path.join(" › ")}</code></p>`}
        <${Pre} text=${failure.traceback} />`
      : html`<p class="muted">There is none. No exception failed this run, or it is older than the retention.</p>`;
  return html`<${Fold} class="diagnostic" summary="Traceback">
    ${() => html`<${Loaded} api=${api} url=${urlOf(session, runId)} draw=${draw} />`}
  <//>`;
}

export function Prompts({ api, session, run }) {
  const draw = ({ prompts }) =>
    prompts.length ? prompts.map(prompt) : html`<p class="muted">No model has been called.</p>`;
  return html`<${Fold} class="diagnostic" summary="What each model call was sent">
    ${() => html`<${Loaded} key=${run.status} api=${api} url=${`${urlOf(session, run.runId)}/prompts`} draw=${draw} />`}
  <//>`;
}

/** Blocks of text read as text. Any other block is shown as JSON. */
const readable = (content) =>
  Array.isArray(content)
    ? content.map((block) => pretty(block.type === "text" ? block.text : block)).join("\n")
    : pretty(content);

function prompt({ startedAt, node, model, messages, tools, params }, number) {
  const summary = html`<strong class="name">${number + 1}. ${model ?? "A model"}</strong>
    <span class="hint">${node}, ${count(messages.length, "message")}</span><span class="time">${clock(startedAt)}</span>`;
  const message = ({ type, role, content, ...rest }) => {
    const calls = rest.tool_calls?.length ? `\n${pretty(rest.tool_calls)}` : "";
    return html`<h4>${role ?? type}</h4><${Pre} text=${`${readable(content ?? "")}${calls}`.trim()} />`;
  };
  const more = (title, value) =>
    html`<${Fold} summary=${title}>${() => html`<${Pre} text=${pretty(value)} />`}<//>`;
  return html`<${Fold} class="call" summary=${summary}>
    ${() => html`${messages.map(message)}${more(count(tools.length, "tool"), tools)}${more("Parameters", params)}`}
  <//>`;
}
