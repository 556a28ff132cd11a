// The crons that start runs by themselves.
import { clock, pretty } from "../format.js";
import { html, useState } from "../vendor/preact.js";
import { useLoaded, usePolled } from "./requests.js";
import { ApiPage, Confirm, Empty, Fold, Pre, Problem } from "./widgets.js";
import { linkTo } from "../place.js";

const PAGE = 50;

export function Schedules({ api, menu }) {
  const [pages, setPages] = useState(1);
  const crons = usePolled(() => api.paged("runs/crons/search", {}, PAGE, pages), [api, pages]);
  const entry = (cron) =>
    html`<${Schedule} key=${cron.cron_id} api=${api} cron=${cron} refresh=${crons.refresh} />`;
  return html`<${ApiPage} title="Schedules" menu=${menu} request=${crons}>
    ${
      crons.value?.items.length === 0 &&
      html`<${Empty} title="No schedules"><p>Create one with <code>client.crons.create()</code> of LangGraph's SDK.</p><//>`
    }
    ${crons.value?.items.map(entry)}
    ${crons.value?.more && html`<button onClick=${() => setPages(pages + 1)}>Show more</button>`}
  <//>`;
}

function Schedule({ api, cron, refresh }) {
  const [problem, setProblem] = useState();
  const [asking, setAsking] = useState(false);
  const assistant = useLoaded(
    () => api.call("GET", `assistants/${encodeURIComponent(cron.assistant_id)}`),
    [api, cron.assistant_id],
  );
  const agent = assistant.value?.graph_id;
  const change = async (method, body) => {
    setAsking(false);
    await api.call(method, `runs/crons/${encodeURIComponent(cron.cron_id)}`, { body }).then(
      () => setProblem(),
      ({ message }) => setProblem(message),
    );
    refresh();
  };
  const next = cron.next_run_date ? `Next run: ${clock(cron.next_run_date)}` : "It has ended";
  return html`<article class="card" aria-label=${`Schedule ${cron.schedule}`}>
    <h2 class="buttons">
      <code>${cron.schedule}</code><span class="muted">${cron.timezone}</span>
      <span class="badge">${agent ?? cron.assistant_id}</span>
    </h2>
    <p class="muted">
      ${cron.enabled ? next : "Paused"}.${" "}
      ${cron.thread_id ? agent && html`<a href=${linkTo({ agent, thread: cron.thread_id })}>Open its thread</a>` : "Each run gets a new thread."}
    </p>
    <${Fold} summary="Input">${() => html`<${Pre} text=${pretty(cron.payload.input ?? null)} />`}<//>
    <${Problem}>${problem}<//>
    <div class="buttons">
      <button onClick=${() => change("PATCH", { enabled: !cron.enabled })}>${cron.enabled ? "Pause" : "Resume"}</button>
      <button onClick=${() => setAsking(true)}>Delete</button>
    </div>
    ${
      asking &&
      html`<${Confirm} title="Delete this schedule?" action="Delete schedule" confirm=${() => change("DELETE")} close=${() => setAsking(false)}>
        It starts no more runs. The threads of its earlier runs stay.
      <//>`
    }
  </article>`;
}
