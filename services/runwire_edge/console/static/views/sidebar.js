// The agents, and the threads of one.
import { ago, count } from "../format.js";
import { go, linkTo } from "../place.js";
import { html } from "../vendor/preact.js";
import { Icon, IconButton, Problem, Status } from "./widgets.js";

export function Sidebar({ agents, agent, threads, problem, place, showMore, signOut, close }) {
  const item = ({ threadId, title, status, updatedAt }) => html`<li key=${threadId}>
    <a href=${linkTo({ agent: agent.name, thread: threadId })} aria-current=${threadId === place.thread ? "page" : undefined}>
      <span class="title" dir="auto">${title || threadId}</span>
      <${Status} status=${status} /><time>${ago(updatedAt)}</time>
    </a>
  </li>`;
  const leave = (event) =>
    (event.key === "Escape" || (!event.key && event.target.closest("a"))) && close();
  return html`<nav class="sidebar" aria-label="Threads" onClick=${leave} onKeyDown=${leave}>
    <header>
      <img src="console/icon.svg" alt="" /><strong>Runwire</strong>
      <span class="narrow"><${IconButton} name="close" label="Close the list" onClick=${close} /></span>
    </header>
    ${
      agent &&
      html`
      <select aria-label="Agent" value=${agent.name} onChange=${(event) => go({ agent: event.target.value })}>
        ${agents.map(({ name }) => html`<option key=${name} value=${name}>${name}</option>`)}
      </select>
      <span class="status" data-status=${agent.workers ? "success" : "error"}>
        ${agent.workers ? count(agent.workers, "live worker") : "No live worker"}
      </span>
      <a class="button" href=${linkTo({ agent: agent.name })}><${Icon} name="plus" /> New thread</a>`
    }
    <${Problem}>${problem}<//>
    <div class="threads">
      ${threads?.items.length === 0 && html`<p class="muted">No threads yet.</p>`}
      <ul>${agent && threads?.items.map(item)}</ul>
      ${threads?.more && html`<button class="link" onClick=${showMore}>Show older threads</button>`}
    </div>
    ${signOut && html`<button class="link" onClick=${signOut}>Forget my token</button>`}
  </nav>`;
}
