// Places the nodes of a graph in rows from top to bottom, and routes its edges between them.

export const NODE_HEIGHT = 30;
const ROW = 62;
const GAP = 18;
const CHARACTER = 7;
const LONGEST_LABEL = 34;
const LANE = 12;

/** The nodes, so that only an edge that closes a loop points to an earlier one. */
function inOrder(ids, edges) {
  const seen = new Set();
  const finished = [];
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    for (const { source, target } of edges) if (source === id) visit(target);
    finished.push(id);
  };
  for (const id of ids.toSorted((a, b) => Number(b === "__start__") - Number(a === "__start__")))
    visit(id);
  const last = (id) => Number(id === "__end__");
  return finished.toReversed().toSorted((a, b) => last(a) - last(b));
}

/** A node is one row below the lowest node that leads to it. The end is below all. */
function rowsOf(order, edges) {
  const rowOf = new Map();
  for (const id of order) {
    const before = edges.filter(({ target }) => target === id).map(({ source }) => source);
    const above = (id === "__end__" ? order : before).filter((other) => rowOf.has(other));
    rowOf.set(id, Math.max(0, ...above.map((other) => rowOf.get(other) + 1)));
  }
  return rowOf;
}

function labelOf(id) {
  const name = { __start__: "start", __end__: "end" }[id] ?? id.replace("Middleware.", ".");
  return name.length > LONGEST_LABEL ? `…${name.slice(1 - LONGEST_LABEL)}` : name;
}

/** Takes LangGraph's {nodes, edges}. Gives boxes by their centres, SVG paths, and the bounds. */
export function layOut(graph) {
  const ids = graph.nodes.map(({ id }) => id);
  const rowOf = rowsOf(inOrder(ids, graph.edges), graph.edges);
  const boxes = new Map();
  let half = 0;
  for (const row of new Set(rowOf.values())) {
    const own = ids.filter((id) => rowOf.get(id) === row);
    const widths = own.map((id) => labelOf(id).length * CHARACTER + 24);
    let left = -(widths.reduce((sum, width) => sum + width + GAP, 0) - GAP) / 2;
    half = Math.max(half, -left);
    own.forEach((id, at) => {
      const width = widths[at];
      boxes.set(id, { id, label: labelOf(id), row, width, x: left + width / 2, y: row * ROW });
      left += width + GAP;
    });
  }
  // An edge that skips rows goes around them, on the side where its nodes are.
  const lanes = { [-1]: half, 1: half };
  const pathOf = (from, to) => {
    if (to.row === from.row + 1) {
      const [top, bottom] = [from.y + NODE_HEIGHT / 2, to.y - NODE_HEIGHT / 2];
      const middle = (top + bottom) / 2;
      return `M${from.x} ${top}C${from.x} ${middle} ${to.x} ${middle - 6} ${to.x} ${bottom}`;
    }
    const side = Math.sign(Math.round(from.x || to.x)) || (to.row > from.row ? -1 : 1);
    lanes[side] += LANE;
    const [x, port] = [side * (lanes[side] + LANE), (box) => box.x + (side * box.width) / 2];
    const [leaves, arrives] = [from.y + 5, to.y - 5];
    return `M${port(from)} ${leaves}C${x} ${leaves} ${x} ${leaves} ${x} ${(leaves + arrives) / 2}S${x} ${arrives} ${port(to)} ${arrives}`;
  };
  const span = ({ source, target }) => Math.abs(rowOf.get(source) - rowOf.get(target));
  const paths = graph.edges
    .toSorted((a, b) => span(a) - span(b))
    .map((edge) => ({ ...edge, d: pathOf(boxes.get(edge.source), boxes.get(edge.target)) }));
  const [left, right] = [-lanes[-1] - 2 * LANE, lanes[1] + 2 * LANE];
  const height = Math.max(...rowOf.values()) * ROW + 2 * NODE_HEIGHT;
  return { boxes: [...boxes.values()], paths, bounds: [left, -NODE_HEIGHT, right - left, height] };
}
