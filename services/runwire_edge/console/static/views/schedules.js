// The crons that start runs by themselves.
import { ago, clockIn, pretty } from "../format.js";
import { edgeTime } from "../time.js";
import { html, useState } from "../vendor/preact.js";
import { useAction, useLoaded, usePolled } from "./requests.js";
import { ApiPage, Confirm, Empty, Fold, Pre, Problem, Status } from "./widgets.js";
import { linkTo } from "../place.js";

const PAGE = 50;
const select =
  `cron_id assistant_id thread_id schedule timezone end_time enabled next_run_date on_run_completed
  payload last_run`.split(/\s+/);

export function Schedules({ api, menu }) {
  const [pages, setPages] = useState(1);
  const crons = usePolled(
    () => api.paged("runs/crons/search", { select }, PAGE, pages),
    [api, pages],
  );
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
  const { run, problem } = useAction(api);
  const [asking, setAsking] = useState(false);
  const assistant = useLoaded(
    () => api.call("GET", `assistants/${encodeURIComponent(cron.assistant_id)}`),
    [api, cron.assistant_id],
  );
  const agent = assistant.value?.graph_id;
  const change = async (method, body) => {
    setAsking(false);
    await run(() => api.call(method, `runs/crons/${encodeURIComponent(cron.cron_id)}`, { body }));
    refresh();
  };
  const hasEnded = cron.enabled ? !cron.next_run_date : Date.parse(cron.end_time) < edgeTime();
  const next = () => `Next run: ${clockIn(cron.next_run_date, cron.timezone)}`;
  const keeps = cron.on_run_completed === "keep";
  const threads = `Each run gets a new thread, which is ${keeps ? "kept" : "deleted afterwards"}.`;
  const last = cron.last_run;
  const lastThread =
    keeps &&
    agent &&
    last &&
    last.status !== "not_started" &&
    linkTo({ agent, thread: last.thread_id });
  return html`<article class="card" aria-label=${`Schedule ${cron.schedule}`}>
    <h2 class="buttons">
      <code>${cron.schedule}</code><span class="muted">${cron.timezone}</span>
      <span class="badge">${agent ?? cron.assistant_id}</span>
    </h2>
    <p class="muted">
      ${hasEnded ? "It has ended" : cron.enabled ? next() : "Paused"}.${" "}
      ${cron.thread_id ? agent && html`<a href=${linkTo({ agent, thread: cron.thread_id })}>Open its thread</a>` : threads}
    </p>
    <p class="buttons muted">
      ${last ? html`Last run, ${ago(Date.parse(last.at))}: <${Status} status=${last.status} />` : "It has not run yet."}
      ${lastThread && html`<a href=${lastThread}>Open that run's thread</a>`}
    </p>
    ${last?.error && html`<p class="problem">${last.error}</p>`}
    <${Fold} summary="Input">${() => html`<${Pre} text=${pretty(cron.payload.input ?? null)} />`}<//>
    <${Problem}>${problem}<//>
    <div class="buttons">
      ${!hasEnded && html`<button onClick=${({ detail }) => detail < 2 && change("PATCH", { enabled: !cron.enabled })}>${cron.enabled ? "Pause" : "Resume"}</button>`}
      <button onClick=${() => setAsking(true)}>Delete</button>
    </div>
    ${
      asking &&
      html`<${Confirm} title="Delete this schedule?" action="Delete schedule" confirm=${() => change("DELETE")} close=${() => setAsking(false)}>
        It starts no more runs. ${cron.thread_id ? "Its thread stays." : keeps && "The threads of its earlier runs stay."}
      <//>`
    }
  </article>`;
}
