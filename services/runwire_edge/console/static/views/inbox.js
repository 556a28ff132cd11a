// All that waits for this user's answer, over all agents.
//
// An entry keeps its place and its height for as long as the page is open, also once it is settled,
// and new ones go to the end. So no card ever moves under the pointer.
import { path } from "../api.js";
import { ago } from "../format.js";
import { linkTo } from "../place.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { fingerprint, Interrupts } from "./interrupts.js";
import { useAction } from "./requests.js";
import { Empty, Page, Problem } from "./widgets.js";

const keyOf = ({ agent, threadId, interrupts }) =>
  JSON.stringify([agent, threadId, interrupts.map(fingerprint)]);

export function Inbox({ api, caller, waiting, problem, menu, showMore, refresh }) {
  const [shown, setShown] = useState(() => new Map());
  const open = new Map((waiting?.items ?? []).map((one) => [keyOf(one), one]));
  for (const [key, one] of open) shown.set(key, one);
  const entry = ([key, one]) =>
    html`<${Entry} key=${`${key} ${one.since}`} api=${api} caller=${caller} refresh=${refresh} isOpen=${open.has(key)} ...${one} />`;
  return html`<${Page} title="Inbox" menu=${menu} problem=${problem}>
    ${waiting && !shown.size && html`<${Empty} title="Nothing waits for you"><p>Approvals and questions of all agents show here.</p><//>`}
    ${[...shown].map(entry)}
    <div class="buttons">
      ${waiting?.more && html`<button onClick=${showMore}>Show more</button>`}
      ${shown.size > open.size && html`<button onClick=${() => setShown(new Map())}>Clear what is settled</button>`}
    </div>
  <//>`;
}

function Entry({ api, caller, refresh, isOpen, agent, threadId, interrupts, ...about }) {
  const [{ verdict, problems = new Map() }, setOutcome] = useState({});
  const action = useAction(api);
  const element = useRef();
  useLayoutEffect(() => {
    element.current.style.minHeight = `${element.current.getBoundingClientRect().height}px`;
  });
  async function resume(answers, labels) {
    let refused = [];
    const wasSent = await action.run(async () => {
      refused = [...(await api.answer(agent, threadId, answers)).values()];
    });
    refresh();
    const late = refused.find(({ code }) => code === "already_answered");
    const isTaken = wasSent && !refused.length;
    setOutcome({
      verdict: late?.message ?? (isTaken ? `${labels.join(", ")}.` : undefined),
      problems: new Map(late ? [] : refused.map((why) => [why.interruptId, why.message])),
    });
    return isTaken;
  }
  // While an answer is refused, its thread leaves the inbox for a moment.
  const isSettled = Boolean(verdict) || !(isOpen || action.isBusy || problems.size);
  const isOwn = !about.userId || about.userId === caller.userId;
  const session = {
    url: path(agent, "threads", threadId),
    interrupts,
    problems,
    messages: [],
    resume,
  };
  return html`<article ref=${element} class="waiting" data-settled=${isSettled}>
    <h2 class="buttons">
      <a href=${linkTo({ agent, thread: threadId })} dir="auto">${about.title || threadId}</a>
      <span class="badge">${agent}</span>${about.isCopy && html`<span class="badge">Copy</span>`}
      <span class="time">${!isOwn && html`Asked by <strong dir="auto">${about.userId}</strong>, `}${ago(about.since)}</span>
    </h2>
    <${Interrupts} session=${session} caller=${caller} isOwn=${isOwn} readOnly=${isSettled || action.isBusy} hidden=${false} />
    <div class="verdict" role="status">
      ${action.isBusy && html`<p class="activity busy">Sending your answer…</p>`}
      ${isSettled && html`<strong>${verdict ?? "This no longer waits for you."}</strong>`}
      <${Problem}>${action.problem}<//>
    </div>
  </article>`;
}
