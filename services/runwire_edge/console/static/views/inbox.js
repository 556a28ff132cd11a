// All that waits for this user's answer, over all agents.
import { newId } from "../api.js";
import { ago } from "../format.js";
import { linkTo } from "../place.js";
import { html, useState } from "../vendor/preact.js";
import { Interrupts } from "./interrupts.js";
import { Empty, Page, Problem } from "./widgets.js";

export function Inbox({ api, waiting, problem, menu, showMore, refresh }) {
  const entry = (one) =>
    html`<${Entry} key=${JSON.stringify([one.agent, one.threadId])} api=${api} refresh=${refresh} ...${one} />`;
  return html`<${Page} title="Inbox" menu=${menu} problem=${problem}>
    ${waiting?.items.length === 0 && html`<${Empty} title="Nothing waits for you"><p>Approvals and questions of all agents show here.</p><//>`}
    ${waiting?.items.map(entry)}
    ${waiting?.more && html`<button onClick=${showMore}>Show more</button>`}
  <//>`;
}

function Entry({ api, refresh, agent, threadId, title, since, interrupts }) {
  const [{ busy, problem, problems = new Map() }, setSending] = useState({});
  /** It reads the run's stream, which says so if an answer is refused. */
  async function resume(answers) {
    const refused = new Map();
    const onFrame = ({ data }) => {
      const { name, value } = JSON.parse(data);
      if (name === "runwire.resume_refused")
        for (const why of value) refused.set(why.interruptId, why.message);
    };
    setSending({ busy: true });
    try {
      const runId = newId();
      await api.start(agent, { threadId, runId, resume: answers });
      refresh();
      await api.readStart(agent, threadId, runId, onFrame);
      setSending({ problems: refused });
    } catch ({ message }) {
      setSending({ problem: message });
      return false;
    }
    refresh();
    return !refused.size;
  }
  return html`<article class="waiting">
    <h2 class="buttons">
      <a href=${linkTo({ agent, thread: threadId })} dir="auto">${title || threadId}</a>
      <span class="badge">${agent}</span><span class="time">${ago(since)}</span>
    </h2>
    <${Problem}>${problem}<//>
    ${busy && html`<p class="activity busy">Sending your answer…</p>`}
    <${Interrupts} session=${{ interrupts, problems, busy, messages: [], resume }} />
  </article>`;
}
