// One thread: its header, and its chat, workspace and timeline.
import { newId } from "../api.js";
import { textOf } from "../format.js";
import { go, linkTo } from "../place.js";
import { Session } from "../session.js";
import { html, useEffect, useMemo, useState } from "../vendor/preact.js";
import { Chat } from "./chat.js";
import { DeleteDialog, RenameDialog, ShareDialog } from "./dialogs.js";
import { usageText } from "./endings.js";
import { Graph } from "./graph.js";
import { Links, useLinks } from "./links.js";
import { useLoaded } from "./requests.js";
import { contextFields, SettingsDialog } from "./settings.js";
import { Timeline } from "./timeline.js";
import { Empty, IconButton } from "./widgets.js";
import { Workspace } from "./workspace.js";

const VIEWS = { chat: "Chat", workspace: "Workspace", graph: "Graph", timeline: "Timeline" };

/** It draws once a frame at most, however fast events come. */
function useSession(api, agent, threadId, isNew, moved) {
  const [, redraw] = useState();
  const session = useMemo(() => {
    let isDue = false;
    const changed = () => {
      if (isDue) return;
      isDue = true;
      requestAnimationFrame(() => {
        isDue = false;
        redraw({});
      });
    };
    return new Session(api, agent, threadId, isNew, { changed, moved, typed: () => redraw({}) });
  }, [api]);
  useEffect(() => () => session.close(), [session]);
  return session;
}

/** A new thread has an id, and gets into the URL once the edge knows it. */
export function Thread({ api, caller, agent, about, place, threadId, menu, canShare, moved }) {
  const session = useSession(api, place.agent, threadId, !place.thread, moved);
  const [dialog, setDialog] = useState();
  const readOnly = Boolean(place.token);
  const exists = !["new", "missing"].includes(session.status);
  const first = session.messages.find(({ role }) => role === "user");
  const { summaries } = session;
  const hasRuns = exists && session.runs.length > 0;
  const unnamed = place.thread ? "Thread" : "New thread";
  const title = summaries.title || (first && textOf(first).trim().slice(0, 120)) || unnamed;
  // With one id, a second click or a repeat makes no second copy.
  const copyId = useMemo(newId, [session]);
  const copy = (event) =>
    event.detail < 2 &&
    session.attempt(async () => {
      await api.call("POST", `${session.url}/copy`, { body: { threadId: copyId } });
      moved();
      go({ agent: place.agent, thread: copyId });
    });
  const links = useLinks(api, session, hasRuns && !readOnly);
  // A read-only link cannot ask for the graph.
  const views = Object.entries(VIEWS).filter(([name]) => about || name !== "graph");
  const view = views.some(([name]) => name === place.view) ? place.view : "chat";
  const usage = [...summaries.runs.values()].flatMap((run) => run.usage ?? []);
  const {
    value: costs,
    problem: costProblem,
    refresh: readCosts,
  } = useLoaded(
    async () => (usage.length ? api.call("GET", `${session.url}/cost`) : undefined),
    [api, usage.length],
  );
  const side = () => {
    if (view === "timeline")
      return html`<${Timeline} api=${api} caller=${caller} agent=${agent} session=${session} costs=${costs} place=${place} />`;
    if (view === "graph") return html`<${Graph} session=${session} about=${about} />`;
    return html`<${Workspace} state=${session.state} />`;
  };
  useEffect(() => {
    if (place.thread) session.open();
    else if (exists) go({ ...place, thread: threadId }, { replace: true });
  }, [session, place.thread, exists]);
  useEffect(() => {
    document.title = `${title} · Runwire`;
  }, [title]);
  const deleted = () => {
    moved();
    go({ agent: place.agent }, { replace: true });
  };
  const rename = (name) => {
    summaries.title = name;
    moved();
  };
  const shared = { api, session, close: () => setDialog() };
  const tab = ([
    name,
    label,
  ]) => html`<a data-view=${name} aria-current=${name === view ? "page" : undefined}
    href=${linkTo({ ...place, view: name !== "chat" && name })}>${label}</a>`;
  return html`<main data-view=${view}>
    <header>
      ${menu}
      <h1 dir="auto">${title}</h1>
      ${readOnly && html`<span class="badge">Read-only</span>`}
      ${summaries.isCopy && html`<span class="badge">Copy</span>`}
      <span class="time total" title="The whole thread">${usageText(usage, costs?.costUsd)}</span>
      ${costProblem && html`<button class="link" title=${costProblem} onClick=${readCosts}>Cost not loaded. Try again</button>`}
      <nav aria-label="Views">${views.map(tab)}</nav>
      ${contextFields(about?.value).length > 0 && html`<${IconButton} name="sliders" label="Run settings" onClick=${() => setDialog("settings")} />`}
      ${exists && !readOnly && html`<${IconButton} name="pen" label="Rename thread" onClick=${() => setDialog("rename")} />`}
      ${exists && !readOnly && html`<${IconButton} name="copy" label="Copy thread" onClick=${copy} />`}
      ${exists && canShare && html`<${IconButton} name="link" label="Share" onClick=${() => setDialog("share")} />`}
      ${exists && !readOnly && html`<${IconButton} name="trash" label="Delete thread" onClick=${() => setDialog("delete")} />`}
    </header>
    <${Links} ...${links} />
    ${session.outage && html`<p class="banner" role="alert">${session.outage} This page catches up by itself.</p>`}
    ${session.status === "reconnecting" && !session.outage && html`<p class="banner" role="alert">Reconnecting… Runs go on meanwhile.</p>`}
    ${
      session.notice &&
      html`<p class="banner problem" role="alert">
      <span>${session.notice}</span><${IconButton} name="close" label="Dismiss this notice" onClick=${() => session.dismiss()} />
    </p>`
    }
    ${
      session.status === "missing"
        ? html`<${Empty} title="No such thread"><p>It was deleted, or it belongs to someone else.</p><//>`
        : html`<div class="panes">
          <${Chat} api=${api} caller=${caller} links=${links.value} session=${session} agent=${agent} about=${about?.value} costs=${costs} place=${place} readOnly=${readOnly} hidden=${view === "timeline"} />
          ${side()}
        </div>`
    }
    ${dialog === "rename" && html`<${RenameDialog} ...${shared} title=${title} renamed=${rename} />`}
    ${dialog === "settings" && about.value && html`<${SettingsDialog} ...${shared} about=${about.value} />`}
    ${dialog === "share" && html`<${ShareDialog} ...${shared} />`}
    ${dialog === "delete" && html`<${DeleteDialog} ...${shared} deleted=${deleted} />`}
  </main>`;
}
