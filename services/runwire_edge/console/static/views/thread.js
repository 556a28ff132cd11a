// One thread: its header, and its chat, workspace and timeline.
import { textOf } from "../format.js";
import { go, linkTo } from "../place.js";
import { Session } from "../session.js";
import { html, useEffect, useMemo, useState } from "../vendor/preact.js";
import { Chat } from "./chat.js";
import { DeleteDialog, RenameDialog, ShareDialog } from "./dialogs.js";
import { Timeline } from "./timeline.js";
import { Empty, IconButton } from "./widgets.js";
import { Workspace } from "./workspace.js";

const VIEWS = { chat: "Chat", workspace: "Workspace", timeline: "Timeline" };

/** It draws once a frame at most, however fast events come. */
function useSession(api, agent, threadId, moved) {
  const [, redraw] = useState();
  const session = useMemo(() => {
    let frame;
    const changed = () =>
      (frame ??= requestAnimationFrame(() => ((frame = undefined), redraw({}))));
    return new Session(api, agent, threadId, { changed, moved, typed: () => redraw({}) });
  }, [api]);
  useEffect(() => () => session.close(), [session]);
  return session;
}

/** A new thread has an id, and gets into the URL once the edge knows it. */
export function Thread({ api, agent, place, threadId, menu, canShare, moved, listedTitle }) {
  const session = useSession(api, place.agent, threadId, moved);
  const [dialog, setDialog] = useState();
  const readOnly = Boolean(place.token);
  const exists = !["new", "missing"].includes(session.status);
  const first = session.messages.find(({ role }) => role === "user");
  const [renamed, setRenamed] = useState();
  useEffect(() => void (listedTitle && setRenamed(listedTitle)), [listedTitle]);
  const unnamed = place.thread ? "Thread" : "New thread";
  const title = renamed || (first && textOf(first).trim().slice(0, 120)) || unnamed;
  const copy = () =>
    session.attempt(async () => {
      const copied = await api.call("POST", `${session.url}/copy`);
      moved();
      go({ agent: place.agent, thread: copied.threadId });
    });
  const view = Object.hasOwn(VIEWS, place.view) ? place.view : "chat";
  useEffect(() => {
    if (place.thread) session.open();
    else if (exists) go({ ...place, thread: threadId }, { replace: true });
  }, [session, place.thread, exists]);
  useEffect(() => void (document.title = `${title} · Runwire`), [title]);
  const deleted = () => (moved(), go({ agent: place.agent }, { replace: true }));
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
      <nav aria-label="Views">${Object.entries(VIEWS).map(tab)}</nav>
      ${exists && !readOnly && html`<${IconButton} name="pen" label="Rename thread" onClick=${() => setDialog("rename")} />`}
      ${exists && !readOnly && html`<${IconButton} name="copy" label="Copy thread" onClick=${copy} />`}
      ${exists && canShare && html`<${IconButton} name="link" label="Share" onClick=${() => setDialog("share")} />`}
      ${exists && !readOnly && html`<${IconButton} name="trash" label="Delete thread" onClick=${() => setDialog("delete")} />`}
    </header>
    ${session.status === "reconnecting" && html`<p class="banner" role="alert">Reconnecting… Runs go on meanwhile.</p>`}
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
          <${Chat} session=${session} agent=${agent} place=${place} readOnly=${readOnly} hidden=${view === "timeline"} />
          ${view === "timeline" ? html`<${Timeline} session=${session} place=${place} />` : html`<${Workspace} state=${session.state} />`}
        </div>`
    }
    ${dialog === "rename" && html`<${RenameDialog} ...${shared} title=${title} renamed=${(name) => (setRenamed(name), moved())} />`}
    ${dialog === "share" && html`<${ShareDialog} ...${shared} />`}
    ${dialog === "delete" && html`<${DeleteDialog} ...${shared} deleted=${deleted} />`}
  </main>`;
}
