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

function Filters({ filters, set, isAdmin }) {
  const change =
    (name) =>
    ({ target }) => {
      const changed = Object.entries({ ...filters, [name]: target.value.trim() });
      set(Object.fromEntries(changed.filter(([, value]) => value)));
    };
  return html`<div class="filters">
    <input type="search" aria-label="Search threads" placeholder="Search titles by whole words" onInput=${change("q")} />
    ${isAdmin && html`<input type="search" aria-label="User" placeholder="A user's id" onInput=${change("user")} />`}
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

function whyNone({ q, status, user }) {
  if (q) return "No thread matches. Each word must be whole, and in the title.";
  return status || user ? "No thread matches." : "No threads yet.";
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
  const { caller, waiting, filters, setFilters } = rest;
  const item = ({ threadId, title, status, updatedAt, userId, isCopy }) => html`<li key=${threadId}>
    <a href=${linkTo({ agent: agent.name, thread: threadId })} aria-current=${threadId === place.thread ? "page" : undefined}>
      <span class="title" dir="auto">${title || threadId}</span>
      <span class="about">
        <${Status} status=${status} />${isCopy && html`<span class="badge">Copy</span>`}
        ${userId && userId !== caller.userId && html`<span class="owner" dir="auto">${userId}</span>`}
      </span>
      <time>${ago(updatedAt)}</time>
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
      ${caller.isAdmin && page("deployment", "Deployment")}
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
      <${Filters} filters=${filters} set=${setFilters} isAdmin=${caller.isAdmin} />`
    }
    <${Problem}>${problem}<//>
    <div class="threads">
      ${threads?.items.length === 0 && html`<p class="muted">${whyNone(filters)}</p>`}
      <ul>${agent && threads?.items.map(item)}</ul>
      ${threads?.more && html`<button class="link" onClick=${showMore}>Show older threads</button>`}
    </div>
    ${signOut && html`<button class="link" onClick=${signOut}>Forget my token</button>`}
  </nav>`;
}
