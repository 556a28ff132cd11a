// Small parts that many views use.
import { edgeTime } from "../time.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

const ICONS = {
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  clip: "M12.5 7.5l-5 5a2.8 2.8 0 01-4-4L9 3a1.9 1.9 0 012.7 2.7L6.5 11a.9.9 0 01-1.3-1.3L10 5",
  pen: "M3 13l.7-3L11 2.7 13.3 5 6 12.3z",
  file: "M4 2h5l3 3v9H4zM9 2v3h3",
  link: "M6.5 9.5l3-3M7 4.5l1-1a2.8 2.8 0 014 4l-1 1M9 11.5l-1 1a2.8 2.8 0 01-4-4l1-1",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  plus: "M8 3v10M3 8h10",
  sliders: "M2.5 5h2M7.5 5h6M2.5 11h6M11.5 11h2M6 3.5v3M10 9.5v3",
  trash: "M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9",
};

const STATUSES = {
  queued: "Queued",
  running: "Running",
  success: "Done",
  interrupted: "Needs you",
  cancelled: "Stopped",
  error: "Failed",
  pending: "Pending",
  lost: "Lost",
  rejected: "Rejected",
  answered: "Answered",
  not_started: "Not started",
  deleted: "Its thread was deleted",
};

const SHOWN_CHARACTERS = 20_000;

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

export const IconButton = ({ name, label, ...rest }) =>
  html`<button type="button" class="quiet" aria-label=${label} title=${label} ...${rest}><${Icon} name=${name} /></button>`;

export const Status = ({ status }) =>
  html`<span class="status" data-status=${status}>${STATUSES[status] ?? status}</span>`;

export const Empty = ({ title, children }) =>
  html`<div class="empty"><h2>${title}</h2>${children}</div>`;

export const Problem = ({ children }) =>
  children && html`<p class="problem" role="alert">${children}</p>`;

/** Its content is drawn only while it is open. It follows `open` until the user decides. */
export function Fold({ summary, open = false, children, ...rest }) {
  const [chosen, choose] = useState();
  const shown = chosen ?? open;
  const toggle = (event) => {
    event.preventDefault();
    choose(!shown);
  };
  return html`<details open=${shown} ...${rest}>
    <summary onClick=${toggle}>${summary}</summary>
    ${shown && html`<div class="folded">${children()}</div>`}
  </details>`;
}

/** Text as it is. Of a very long one, the rest comes on request. */
export function Pre({ text }) {
  const [all, showAll] = useState(false);
  const rest = all ? 0 : text.length - SHOWN_CHARACTERS;
  return html`<pre tabindex="0" dir="ltr">${rest > 0 ? text.slice(0, SHOWN_CHARACTERS) : text}</pre>
    ${rest > 0 && html`<button class="link" onClick=${() => showAll(true)}>Show ${rest.toLocaleString("en")} more characters</button>`}`;
}

/** Text that grows. It shows its end, until the reader scrolls up. */
export function LiveOutput({ text }) {
  const [element, atEnd] = [useRef(), useRef(true)];
  useLayoutEffect(() => {
    if (atEnd.current) element.current.scrollTop = element.current.scrollHeight;
  }, [text]);
  const moved = ({ target }) =>
    (atEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 24);
  return html`<pre ref=${element} tabindex="0" dir="ltr" onScroll=${moved}>${text.slice(-SHOWN_CHARACTERS)}</pre>`;
}

export function Dialog({ title, close, wide, children }) {
  const element = useRef();
  useLayoutEffect(() => {
    const dialog = element.current;
    const opener = /** @type {HTMLElement | null} */ (document.activeElement);
    dialog.showModal();
    dialog.querySelector("input, .first")?.focus();
    return () => {
      dialog.close();
      opener?.focus();
    };
  }, []);
  const cancel = (event) => {
    event.preventDefault();
    close();
  };
  return html`<dialog ref=${element} class=${wide && "wide"} aria-label=${title} onCancel=${cancel}>
    <header><h2>${title}</h2><${IconButton} name="close" label="Close" onClick=${close} /></header>
    ${children}
  </dialog>`;
}

/** The question before something that cannot be undone. */
export const Confirm = ({ title, action, confirm, close, problem, children }) =>
  html`<${Dialog} title=${title} close=${close}>
    <p>${children}</p>
    <${Problem}>${problem}<//>
    <div class="buttons">
      <button type="button" class="first" onClick=${close}>Cancel</button>
      <button type="button" class="danger" onClick=${confirm}>${action}</button>
    </div>
  <//>`;

/** A page of its own, beside the list of threads. */
export function Page({ title, menu, problem, children }) {
  useEffect(() => {
    document.title = `${title} · Runwire`;
  }, [title]);
  return html`<main>
    <header>${menu}<h1>${title}</h1></header>
    <div class="scroll"><div class="column page"><${Problem}>${problem}<//>${children}</div></div>
  </main>`;
}

/** A page whose `request` goes to the LangGraph API, which an edge need not serve. */
export function ApiPage({ request: { value, problem, status }, children, ...rest }) {
  const why =
    status === 404 ? "This edge does not serve it. Start the edge with --langgraph-api." : problem;
  return html`<${Page} ...${rest} problem=${why}>
    ${!value && !problem && html`<p class="activity">Loading…</p>`}${children}
  <//>`;
}

/** Enter submits its form, unless it is `multiline`. Shift and Enter is a new line. */
export function TextArea({ value, set, focus, multiline, cancel, ...rest }) {
  const element = useRef();
  useLayoutEffect(() => void (focus && element.current.focus()), [focus]);
  const key = (event) => {
    if (event.key === "Escape") cancel?.();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (multiline && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  const input = (event) => set(event.target.value);
  return html`<textarea ref=${element} dir="auto" value=${value} onInput=${input} onKeyDown=${key} ...${rest} />`;
}

export function Form({ submit, children, ...rest }) {
  const submitted = (event) => {
    event.preventDefault();
    submit();
  };
  return html`<form onSubmit=${submitted} ...${rest}>${children}</form>`;
}

/** The time, which goes on while something is `ticking`. */
export function useNow(ticking) {
  const [, tick] = useState();
  useEffect(() => {
    const timer = ticking && setInterval(() => tick({}), 250);
    return () => clearInterval(timer);
  }, [ticking]);
  return edgeTime();
}
