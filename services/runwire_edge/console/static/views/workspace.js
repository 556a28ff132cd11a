// The agent's state: todos, files and the rest.
import { count, pretty } from "../format.js";
import { html, memo, useState } from "../vendor/preact.js";
import { download } from "./content.js";
import { Markdown } from "./markdown.js";
import { Dialog, Fold, Icon, Pre } from "./widgets.js";

const PROGRESS = { completed: "Done", in_progress: "In progress", pending: "To do" };
const IMAGES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp" };

/** Any graph can have keys of these names. Those of another shape are shown as the rest is. */
function split(state) {
  const { todos, files, ...rest } = state;
  const listed = Array.isArray(todos) && todos.every((todo) => typeof todo?.content === "string");
  const entries = Object.entries(files ?? {});
  const filed = entries.every(([, file]) => typeof file?.content === "string");
  return {
    todos: listed ? todos : [],
    files: new Map(filed ? entries.sort(([a], [b]) => a.localeCompare(b)) : []),
    rest: Object.entries({ ...rest, ...(todos && !listed && { todos }), ...(!filed && { files }) }),
  };
}

export const Workspace = memo(({ state }) => {
  const { todos, files, rest } = split(state);
  const [opened, open] = useState();
  const done = todos.filter(({ status }) => status === "completed").length;
  return html`<aside class="workspace" aria-label="Workspace">
    <h2>Todos ${todos.length > 0 && html`<span>${done} of ${todos.length}</span>`}</h2>
    ${!todos.length && html`<p class="muted">The agent's plan shows here.</p>`}
    <ul class="todos" aria-label="Todos">
      ${todos.map(
        ({ content, status }) => html`<li data-progress=${status}>
        <span class="mark" role="img" aria-label=${PROGRESS[status] ?? "To do"} /><span dir="auto">${content}</span>
      </li>`,
      )}
    </ul>
    <h2>Files ${files.size > 0 && html`<span>${files.size}</span>`}</h2>
    ${!files.size && html`<p class="muted">Files that it writes show here.</p>`}
    <ul class="files" aria-label="Files">
      ${[...files.keys()].map(
        (name) => html`<li key=${name}>
        <button class="quiet" onClick=${() => open(name)}><${Icon} name="file" /><span>${name}</span></button>
      </li>`,
      )}
    </ul>
    <h2>State</h2>
    ${!rest.length && html`<p class="muted">It has no other state.</p>`}
    ${rest.map(
      ([key, value]) => html`<${Fold} key=${key} summary=${html`<code>${key}</code>`} open>
      ${() => html`<${Pre} text=${pretty(value)} />`}
    <//>`,
    )}
    ${files.has(opened) && html`<${File} name=${opened} file=${files.get(opened)} close=${() => open()} />`}
  </aside>`;
});

function File({ name, file: { content, encoding }, close }) {
  const [source, showSource] = useState(false);
  const extension = name.split(".").at(-1).toLowerCase();
  const binary = encoding === "base64";
  const markdown = !binary && extension === "md";
  let body = html`<${Pre} text=${content} />`;
  if (markdown && !source) body = html`<${Markdown} text=${content} />`;
  if (binary) body = html`<p class="muted">This file is not text. Download it to open it.</p>`;
  if (binary && Object.hasOwn(IMAGES, extension)) {
    body = html`<img alt=${name} src=${`data:image/${IMAGES[extension]};base64,${content}`} />`;
  }
  return html`<${Dialog} title=${name} close=${close} wide>
    <div class="file" tabindex="0">${body}</div>
    <div class="buttons">
      ${!binary && html`<span class="muted">${count(content.length, "character")}</span>`}
      ${markdown && html`<button onClick=${() => showSource(!source)}>${source ? "Show formatted" : "Show source"}</button>`}
      <button class="primary first" onClick=${() => download(name.split("/").at(-1), content, binary)}>Download</button>
    </div>
  <//>`;
}
