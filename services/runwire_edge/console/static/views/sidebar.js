// The agents, and the threads of one.
import { ago, count } from "../format.js";
import { go, linkTo } from "../place.js";
import { html } from "../vendor/preact.js";
import { Icon, IconButton, Problem, Status } from "./widgets.js";

const STATUSES = {
  interrupted: "Needs you",
  running: "Running",
  queued: "Queued",
  error: "Failed",
  cancelled: "Stopped",
  success: "Done",
};

function Filters({ filters, set }) {
  const change =
    (name) =>
    ({ target }) => {
      const changed = Object.entries({ ...filters, [name]: target.value.trim() });
      set(Object.fromEntries(changed.filter(([, value]) => value)));
    };
  return html`<div class="filters">
    <input type="search" aria-label="Search threads" placeholder="Search" onInput=${change("q")} />
    <select aria-label="Status" onChange=${change("status")}>
      <option value="">Any status</option>
      ${Object.entries(STATUSES).map(([status, label]) => html`<option value=${status}>${label}</option>`)}
    </select>
    <select aria-label="Order" onChange=${change("sort")}>
      <option value="updated">Last active</option>
      <option value="created">Newest</option>
    </select>
  </div>`;
}

export function Sidebar({
  agents,
  agent,
  threads,
  problem,
  place,
  showMore,
  signOut,
  close,
  ...rest
}) {
  const { waiting, filters, setFilters } = rest;
  const item = ({ threadId, title, status, updatedAt }) => html`<li key=${threadId}>
    <a href=${linkTo({ agent: agent.name, thread: threadId })} aria-current=${threadId === place.thread ? "page" : undefined}>
      <span class="title" dir="auto">${title || threadId}</span>
      <${Status} status=${status} /><time>${ago(updatedAt)}</time>
    </a>
  </li>`;
  const page = (view, label) =>
    html`<a href=${linkTo({ agent: place.agent, view })} aria-current=${place.view === view ? "page" : undefined}>${label}</a>`;
  const leave = (event) =>
    (event.key === "Escape" || (!event.key && event.target.closest("a"))) && close();
  return html`<nav class="sidebar" aria-label="Threads" onClick=${leave} onKeyDown=${leave}>
    <header>
      <img src="console/icon.svg" alt="" /><strong>Runwire</strong>
      <span class="narrow"><${IconButton} name="close" label="Close the list" onClick=${close} /></span>
    </header>
    <div class="pages">
      ${page("inbox", html`Inbox${" "}${waiting?.items.length > 0 && html`<span class="badge count">${waiting.items.length}${waiting.more && "+"}</span>`}`)}
      ${page("schedules", "Schedules")}${page("store", "Store")}
    </div>
    ${
      agent &&
      html`
      <select aria-label="Agent" value=${agent.name} onChange=${(event) => go({ agent: event.target.value })}>
        ${agents.map(({ name }) => html`<option key=${name} value=${name}>${name}</option>`)}
      </select>
      <span class="status" data-status=${agent.workers ? "success" : "error"}>
        ${agent.workers ? count(agent.workers, "live worker") : "No live worker"}
      </span>
      <a class="button" href=${linkTo({ agent: agent.name })}><${Icon} name="plus" /> New thread</a>
      <${Filters} filters=${filters} set=${setFilters} />`
    }
    <${Problem}>${problem}<//>
    <div class="threads">
      ${threads?.items.length === 0 && html`<p class="muted">${filters.q || filters.status ? "No thread matches." : "No threads yet."}</p>`}
      <ul>${agent && threads?.items.map(item)}</ul>
      ${threads?.more && html`<button class="link" onClick=${showMore}>Show older threads</button>`}
    </div>
    ${signOut && html`<button class="link" onClick=${signOut}>Forget my token</button>`}
  </nav>`;
}
