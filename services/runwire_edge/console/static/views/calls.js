// A tool call, and the card of a subagent.
import { duration, parseObject, pretty, textOf } from "../format.js";
import { html, memo } from "../vendor/preact.js";
import { Attachments } from "./content.js";
import { Fold, LiveOutput, Pre, Status, useNow } from "./widgets.js";

function Time({ note, status }) {
  const ticking = Boolean(note) && status === "running";
  const now = useNow(ticking);
  const end = ticking ? now : note?.endedAt;
  return end && html`<span class="time">${duration(end - note.startedAt)}</span>`;
}

const part = (title, text) => text && html`<h4>${title}</h4><${Pre} text=${text} />`;

export const ToolCall = memo(({ call, result, note, status, edited, error }) => {
  const args = edited ?? parseObject(call.function.arguments);
  const first = args && Object.values(args).find((value) => typeof value === "string");
  const summary = html`
    <code class="name">${call.function.name}</code>
    <span class="hint">${first?.slice(0, 200)}</span>
    ${edited && html`<span class="badge">Edited</span>`}
    <${Time} note=${note} status=${status} /><${Status} status=${status} />`;
  const open = status === "error" || (status === "running" && Boolean(note?.output));
  return html`<${Fold} class="call" summary=${summary} open=${open}>
    ${() => html`
      ${part(edited ? "Arguments, as edited" : "Arguments", args ? pretty(args) : call.function.arguments)}
      ${status === "running" && note?.output ? html`<h4>Output</h4><${LiveOutput} text=${note.output} />` : part("Output", note?.output)}
      ${result && part(status === "error" ? "Error" : "Result", error || result.error || textOf(result))}
      ${part("Artifact", pretty(result?.metadata?.runwire?.artifact))}
      <${Attachments} content=${result?.content} />`}
  <//>`;
});

/** `transcript` draws its messages. Its last one is its result. */
export function Subagent({ call, result, note, status, edited, error, silent, transcript }) {
  const args = edited ?? parseObject(call.function.arguments) ?? {};
  const name = pretty(args.subagent_type ?? call.function.name);
  const summary = html`
    <strong class="name">${name}</strong><span class="hint">subagent</span>
    ${edited && html`<span class="badge">Edited</span>`}
    <${Time} note=${note} status=${status} /><${Status} status=${status} />`;
  const unsaid = result && (silent || status !== "success");
  return html`<${Fold} class="subagent" role="group" aria-label=${`Subagent ${name}`} summary=${summary} open>
    ${() => html`
      <p class="task plain" dir="auto">${pretty(args.description ?? "")}</p>
      ${transcript()}
      ${unsaid && html`<${Pre} text=${error || textOf(result)} />`}`}
  <//>`;
}
