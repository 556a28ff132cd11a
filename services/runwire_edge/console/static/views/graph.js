// The agent's graph, with the nodes of the latest run marked.
import { layOut, NODE_HEIGHT } from "../graph-layout.js";
import { html, useMemo } from "../vendor/preact.js";
import { Problem } from "./widgets.js";

export function Graph({ session, about }) {
  const graph = about.value?.graph;
  const layout = useMemo(() => graph && layOut(graph), [graph]);
  const run = session.running ? { runId: session.running } : session.runs[0];
  const steps = run ? session.recordings.of(run).steps : new Map();
  const { failedNode, error } = session.summaries.runs.get(run?.runId) ?? {};
  const stateOf = (id) => {
    if (id === failedNode) return "failed";
    return steps.get(id) && session.running ? "running" : steps.has(id) ? "ran" : "idle";
  };
  const node = ({ id, label, x, y, width }) =>
    html`<g key=${id} role="img" aria-label=${`${id}: ${stateOf(id)}`} data-state=${stateOf(id)} transform=${`translate(${x} ${y})`}>
      <title>${id}</title>
      <rect x=${-width / 2} y=${-NODE_HEIGHT / 2} width=${width} height=${NODE_HEIGHT} rx=${id.startsWith("__") ? 15 : 7} />
      <text>${label}</text>
    </g>`;
  const edge = ({ d, conditional }) =>
    html`<path d=${d} class="edge" data-conditional=${Boolean(conditional)} marker-end="url(#arrow)" />`;
  return html`<aside class="workspace graph" aria-label="Graph" tabindex="0">
    <h2>Graph</h2>
    <${Problem}>${about.problem}<//>
    ${failedNode && html`<p class="problem">The node <code>${failedNode}</code> failed: ${error?.message}</p>`}
    ${!layout && !about.problem && html`<p class="muted">It is drawn when a worker serves this agent.</p>`}
    ${
      layout &&
      html`<svg role="group" aria-label="Nodes" viewBox=${layout.bounds.join(" ")} width=${layout.bounds[2]}>
        <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
          <path d="M0 0L8 4L0 8z" />
        </marker>
        ${layout.paths.map(edge)}${layout.boxes.map(node)}
      </svg>
      <p class="muted">A filled node is running, or red if it failed. Outlined nodes ran in the latest run. Middleware is not marked. Dashed edges are conditional.</p>`
    }
  </aside>`;
}
