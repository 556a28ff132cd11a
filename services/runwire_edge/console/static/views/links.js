// The thread that started this one, and the async subagents that this one started.
import { linkTo } from "../place.js";
import { html } from "../vendor/preact.js";
import { usePolled } from "./requests.js";
import { Status } from "./widgets.js";

export const useLinks = (api, session, isWanted) =>
  usePolled(
    async () => (isWanted ? api.call("GET", `${session.url}/links`) : undefined),
    [api, session.url, isWanted],
  );

export function Links({ value, problem }) {
  if (problem && !value) {
    return html`<p class="links muted" title=${problem}>Its background work could not be loaded.</p>`;
  }
  const link = ({ agent, threadId, title, status }) => html`<li key=${threadId}>
    <a href=${linkTo({ agent, thread: threadId })} dir="auto">${agent}: ${title || threadId}</a><${Status} status=${status} />
  </li>`;
  const list = (label, threads) =>
    threads.length > 0 &&
    html`<div class="links"><span class="muted">${label}</span><ul class="chips" aria-label=${label}>${threads.map(link)}</ul></div>`;
  return (
    value && [
      list("Started by", value.parent ? [value.parent] : []),
      list("Background work", value.children),
    ]
  );
}
