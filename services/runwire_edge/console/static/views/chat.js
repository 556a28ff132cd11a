// The conversation, and the box to write in.
import { clock, count } from "../format.js";
import { Outline } from "../outline.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../vendor/preact.js";
import { Composer } from "./composer.js";
import { Ending, Questions } from "./endings.js";
import { Interrupts } from "./interrupts.js";
import { Messages, UserMessage } from "./messages.js";
import { InputForm } from "./settings.js";
import { Empty } from "./widgets.js";

const PAGE = 100;

export function Chat({
  api,
  caller,
  session,
  agent,
  about,
  costs,
  links,
  place,
  readOnly,
  hidden,
}) {
  const outline = new Outline(session);
  const messages = outline.messages();
  const scroll = useScroll(hidden);
  const { first, showEarlier } = useWindow(messages.length, scroll);
  const rewind = useMemo(() => (message) => session.rewind(message), [session]);
  const editable = !readOnly && !session.busy && !session.interrupts.length;
  const marked = new Set(messages.map(({ id }) => id));
  const queued = session.runs.toReversed().flatMap((run) => run.queuedMessages ?? []);
  const sent = session.outbox.flatMap(
    ({ message, rewinds }) => (message && !rewinds && message) || [],
  );
  const unsent = [...new Map([...queued, ...sent].map((one) => [one.id, one])).values()].filter(
    ({ id, role }) => role === "user" && !marked.has(id),
  );
  const shared = { api, caller, session, place, readOnly };
  const mark = ({ run, part }) =>
    part === "questions"
      ? html`<${Questions} key=${`${run.runId} asked`} questions=${run.questions} />`
      : html`<${Ending} key=${run.runId} run=${run} cost=${costs?.runs[run.runId]} ...${shared} />`;
  const after = (message) => outline.marksAfter(message).map(mark);
  const takesMessages = about?.takesMessages ?? true;
  const send = (text, steers) => {
    scroll.toEnd();
    session.send(text, steers);
  };
  useFocusRescue(scroll.frame);
  const blank =
    !messages.length && !session.busy && !outline.marksAfter().length && !session.interrupts.length;
  return html`<section class="chat" aria-label="Chat" hidden=${hidden}>
    <div class="scroll" ref=${scroll.frame} onScroll=${scroll.moved} tabindex="0" aria-label="Messages" role="region">
      <div class="column" data-long=${messages.length - first > 2 * PAGE} ref=${scroll.content}>
        ${session.status === "loading" && blank && html`<p class="activity">Loading the thread…</p>`}
        ${session.status !== "loading" && blank && html`<${Welcome} agent=${agent} send=${!readOnly && send} />`}
        ${first > 0 && html`<button class="earlier" onClick=${showEarlier}>Show earlier messages (${first})</button>`}
        ${first === 0 && outline.marksAfter().slice(-PAGE).map(mark)}
        <${Messages} messages=${messages.slice(first)} outline=${outline} live=${session.running} links=${links}
          rewind=${editable ? rewind : undefined} after=${after} />
        ${unsent.map((message) => html`<${UserMessage} key=${message.id} message=${message} pending />`)}
        <${Interrupts} session=${session} caller=${caller} isOwn=${session.summaries.isOwn} readOnly=${readOnly} />
        <div role="status"><${Activity} session=${session} agent=${agent} /></div>
      </div>
    </div>
    ${!scroll.atEnd && html`<button class="latest" onClick=${scroll.toEnd}>Jump to latest</button>`}
    ${!readOnly && takesMessages && html`<${Composer} session=${session} send=${send} />`}
    ${!readOnly && !takesMessages && html`<${InputForm} session=${session} about=${about} />`}
  </section>`;
}

function Welcome({ agent, send }) {
  const given = agent?.capabilities.custom?.suggestions;
  const suggestions = send && Array.isArray(given) ? given.map(String) : [];
  return html`<${Empty} title=${send ? "Start a thread" : "No messages"}>
    <p>A run goes on if you reload or leave, and every tab on its thread follows it.</p>
    <div class="suggestions">${suggestions.map((text) => html`<button onClick=${() => send(text)}>${text}</button>`)}</div>
  <//>`;
}

function Activity({ session, agent }) {
  if (session.busy) return html`<p class="activity busy">${progress(session, agent)}</p>`;
  if (session.interrupts.length) return html`<p class="unseen">The agent waits for an answer.</p>`;
  const isSilent = session.runs[0]?.status === "success" && !session.messages.length;
  return isSilent && html`<p class="activity">The run is done. The workspace has its state.</p>`;
}

const BUSY = { rate_limit: "has limited its rate", overloaded: "is overloaded" };

function progress({ runs, running }, agent) {
  const { reason, until } = runs.find((run) => run.waiting)?.waiting ?? {};
  if (reason)
    return `The model's provider ${BUSY[reason]}. The run tries again at ${clock(until)}.`;
  const queued = runs.filter((run) => run.status === "queued" && run.runId !== running);
  const more = running && queued.length ? `, with ${count(queued.length, "more run")} queued` : "";
  const doing = running || !queued.length ? `Working${more}…` : "Waiting for a worker…";
  if (agent?.workers === 0) {
    const lost = running ? "The worker of this run was lost." : doing;
    return `${lost} No worker serves this agent now. The run goes on when one starts.`;
  }
  const wasTakenOver = runs.find(({ runId }) => runId === running)?.attempts > 1;
  return wasTakenOver ? `${doing} Its worker was lost, and another took over.` : doing;
}

/** When the control that has the focus goes away, the next open approval or the composer gets it. */
function useFocusRescue(frame) {
  useLayoutEffect(() => {
    const chat = frame.current.parentElement;
    let focused;
    const rescue = () => {
      if (!focused || focused.checkVisibility() || !chat.checkVisibility()) return;
      const lost = [document.body, focused].includes(document.activeElement);
      const next =
        chat.querySelector(".interrupts:not([hidden]) .primary") ?? chat.querySelector("#composer");
      focused = undefined;
      if (lost && matchMedia("(hover: hover)").matches)
        next?.closest(".interrupt, textarea").focus({ preventScroll: true });
    };
    const observer = new MutationObserver(rescue);
    chat.addEventListener("focusin", ({ target }) => (focused = target));
    observer.observe(chat, { subtree: true, childList: true, attributeFilter: ["hidden"] });
    return () => observer.disconnect();
  }, []);
}

/** The first message that is drawn. It moves on only while the reader is at the end. */
function useWindow(length, scroll) {
  const [size, setSize] = useState(PAGE);
  const first = useRef(0);
  const fitting = Math.max(0, length - size);
  first.current = scroll.atEnd ? fitting : Math.min(first.current, fitting);
  const showEarlier = () => {
    scroll.hold();
    setSize(length - first.current + 2 * PAGE);
  };
  return { first: first.current, showEarlier };
}

/** Stays at the end as the content grows, until the reader scrolls up. */
function useScroll(hidden) {
  const [frame, content] = [useRef(), useRef()];
  const now = useRef({ atEnd: true, top: 0 }).current;
  const [, redraw] = useState();
  const follow = () => {
    if (!now.atEnd || !frame.current) return;
    frame.current.scrollTop = frame.current.scrollHeight;
    now.top = frame.current.scrollTop;
  };
  const isNearEnd = () => {
    const { scrollTop, scrollHeight, clientHeight } = frame.current;
    return scrollHeight - scrollTop - clientHeight < 24;
  };
  const setAtEnd = (atEnd) => {
    if (atEnd === now.atEnd) return;
    now.atEnd = atEnd;
    redraw({});
  };
  useLayoutEffect(() => {
    // Content that shrinks, as after an edit, can bring the end into view with no scrolling.
    const observer = new ResizeObserver(() => {
      if (frame.current?.clientHeight && isNearEnd()) setAtEnd(true);
      follow();
    });
    observer.observe(content.current);
    observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    now.held?.scrollIntoView({ block: "center" });
    now.held = undefined;
  });
  const moved = () => {
    const { scrollTop } = frame.current;
    if (hidden) return;
    if (isNearEnd()) setAtEnd(true);
    else if (scrollTop < now.top) setAtEnd(false);
    now.top = scrollTop;
  };
  const toEnd = () => {
    setAtEnd(true);
    follow();
  };
  const hold = () => {
    now.held = content.current.querySelector("article");
    setAtEnd(false);
  };
  return { frame, content, atEnd: now.atEnd, moved, toEnd, hold };
}
