// For admins: each agent's versions, workers, queue and rollout, and how full the store is.
import { path } from "../api.js";
import { useDraft } from "../drafts.js";
import { bytes, count } from "../format.js";
import { html } from "../vendor/preact.js";
import { Erasure } from "./erasure.js";
import { useAction, usePolled } from "./requests.js";
import { Form, Page, Problem } from "./widgets.js";

export function Deployment({ api, menu, moved }) {
  const { value, problem, refresh } = usePolled(async () => {
    const { agents, store } = await api.call("GET", "runwire/deployment");
    const withVersions = async (agent) => ({
      ...agent,
      ...(await api.call("GET", path(agent.name, "versions"))),
    });
    return { store, agents: await Promise.all(agents.map(withVersions)) };
  }, [api]);
  return html`<${Page} title="Deployment" menu=${menu} problem=${problem}>
    ${!value && !problem && html`<p class="activity">Loading…</p>`}
    ${value && html`<${StoreUse} ...${value.store} />`}
    ${value?.agents.map((agent) => html`<${Agent} key=${agent.name} api=${api} refresh=${refresh} ...${agent} />`)}
    ${value && html`<${Erasure} api=${api} erased=${moved} />`}
  <//>`;
}

function StoreUse({ usedBytes, sizeBytes, isNearlyFull }) {
  const of = sizeBytes ? ` of ${bytes(sizeBytes)}` : "";
  return html`<section class="card" aria-label="Storage">
    <h2 class="buttons">Storage <span class="time">${bytes(usedBytes)}${of} in use</span></h2>
    ${sizeBytes && html`<meter aria-label="Storage in use" value=${usedBytes} max=${sizeBytes} high=${0.8 * sizeBytes} optimum="0" />`}
    ${isNearlyFull && html`<p class="problem">The store is nearly full. Delete threads or items, or give NATS more room.</p>`}
  </section>`;
}

function Agent({ api, refresh, name, queued, running, versions }) {
  const [typed, setTyped] = useDraft(`rollout.${name}`);
  const { run, problem } = useAction(api);
  const workers = versions.reduce((sum, one) => sum + one.workers, 0);
  const hasRollout = versions.some(({ weight }) => weight !== null);
  const weightOf = ({ version, weight }) => typed?.[version] ?? String(weight ?? "");
  const rollOut = (weights) =>
    run(async () => {
      await api.call("PUT", path(name, "rollout"), { body: { weights } });
      setTyped(undefined);
      refresh();
    });
  const save = () =>
    rollOut(Object.fromEntries(versions.map((one) => [one.version, Number(weightOf(one))])));
  const row = (one) => html`<tr key=${one.version}>
    <th scope="row"><code>${one.version}</code></th>
    <td>${one.workers}</td><td>${one.running}</td><td>${one.waiting}</td>
    <td><input type="number" min="0" step="any" aria-label=${`Weight of ${one.version}`} value=${weightOf(one)}
      onInput=${({ target }) => setTyped({ ...typed, [one.version]: target.value })} /></td>
  </tr>`;
  return html`<${Form} class="card" aria-label=${`Agent ${name}`} submit=${save}>
    <h2 class="buttons">
      <span dir="auto">${name}</span>
      <span class="status" data-status=${workers ? "success" : "error"}>${workers ? count(workers, "live worker") : "No live worker"}</span>
      <span class="time">${running} running, ${queued} queued</span>
    </h2>
    ${
      versions.length > 0 &&
      html`<table class="versions">
        <thead><tr>${["Version", "Workers", "Runs", "Waiting", "Weight"].map((title) => html`<th scope="col">${title}</th>`)}</tr></thead>
        <tbody>${versions.map(row)}</tbody>
      </table>
      <p class="muted">${hasRollout ? "New threads are shared out by these weights." : "There is no rollout, so a new thread goes to any version."}</p>
      <div class="buttons">
        <button class="primary" disabled=${!typed}>Set the weights</button>
        ${hasRollout && html`<button type="button" onClick=${() => rollOut({})}>End the rollout</button>`}
      </div>`
    }
    <${Problem}>${problem}<//>
  <//>`;
}
