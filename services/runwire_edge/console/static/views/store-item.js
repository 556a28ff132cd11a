// One item of the store. Each write names the version that the user saw, so the server refuses one
// that would erase what an agent has written since.
import { recallUnder, useDraft } from "../drafts.js";
import { ago, parseObject, parseVerbatim, pretty } from "../format.js";
import { html, useState } from "../vendor/preact.js";
import { useAction } from "./requests.js";
import { Confirm, Fold, Form, Pre, Problem, TextArea } from "./widgets.js";

const DRAFTS = "item.";
const CHANGED_MEANWHILE = 412;

export const nameOf = (namespace) => namespace.join(" / ");
export const keyOf = ({ namespace, key }) => JSON.stringify([namespace, key]);

/** The items that have a draft, as they were when it was begun. */
export const editedItems = () => recallUnder(DRAFTS).map(({ item }) => item);

/** A file of a Deep Agent has its text under `content`. */
function Value({ value }) {
  const { content, ...rest } = value;
  const isLines = Array.isArray(content) && content.every((line) => typeof line === "string");
  const text = isLines ? content.join("\n") : content;
  if (typeof text !== "string" || rest.encoding === "base64")
    return html`<${Pre} text=${pretty(value)} />`;
  return html`<${Pre} text=${text} />
    ${Object.keys(rest).length > 0 && html`<${Fold} summary="Its other fields">${() => html`<${Pre} text=${pretty(rest)} />`}<//>`}`;
}

export function Item({ api, item, refresh }) {
  const { namespace, key } = item;
  const [draft, setDraft] = useDraft(DRAFTS + keyOf(item));
  const [asking, setAsking] = useState(false);
  /** After a conflict, the item as it is now. Null if it has been deleted. */
  const [current, setCurrent] = useState();
  const { run, problem } = useAction(api);
  const close = () => {
    setDraft(undefined);
    setCurrent(undefined);
    refresh();
  };
  const write = (method, seen, rest) => {
    const headers = seen ? { "If-Match": `"${seen.updated_at}"` } : {};
    return api.call(method, "store/items", { body: { namespace, key, ...rest }, headers });
  };
  const readAgain = async () => {
    const query = new URLSearchParams({
      namespace: namespace.join("."),
      key,
      refresh_ttl: "false",
    });
    setCurrent(await api.call("GET", `store/items?${query}`, { parse: parseVerbatim }));
  };
  const save = () =>
    run(async () => {
      const value = parseObject(draft.text);
      if (!value)
        throw Object.assign(new Error("The value must be a JSON object."), { status: 400 });
      try {
        await write("PUT", current === undefined ? draft.item : current, { value });
        close();
      } catch (error) {
        if (error.status === CHANGED_MEANWHILE) await readAgain();
        throw error;
      }
    });
  const remove = async () => {
    setAsking(false);
    await run(() => write("DELETE", item));
    refresh();
  };
  const summary = html`<strong class="name" dir="auto">${key}</strong>
    <span class="hint">${nameOf(namespace)}</span><span class="time">${ago(Date.parse(item.updated_at))}</span>`;
  const shown = () => html`<${Value} value=${item.value} />
    <div class="buttons">
      <button onClick=${() => setDraft({ item, text: pretty(item.value) })}>Edit</button>
      <button onClick=${() => setAsking(true)}>Delete</button>
    </div>`;
  const editor = () => html`<${Form} class="editing" submit=${save}>
    <${TextArea} aria-label="Value, as JSON" class="code" multiline focus value=${draft.text} set=${(text) => setDraft({ ...draft, text })} cancel=${close} />
    <p class="muted">Saving gives the item the store's default expiry and search fields, in place of any of its own.</p>
    ${current && html`<h3>It is now</h3><${Pre} text=${pretty(current.value)} />`}
    <div class="buttons">
      ${
        current === undefined
          ? html`<button class="primary">Save</button>`
          : html`<button class="danger" onClick=${(event) => event.detail > 1 && event.preventDefault()}>${current ? "Replace that with mine" : "Create it again"}</button>`
      }
      <button type="button" onClick=${close}>Cancel</button>
    </div>
  <//>`;
  return html`<article class="card">
    <${Fold} summary=${summary} open=${Boolean(draft)}>${draft ? editor : shown}<//>
    <${Problem}>${problem}<//>
    ${
      asking &&
      html`<${Confirm} title="Delete this item?" action="Delete item" confirm=${remove} close=${() => setAsking(false)}>
        No agent can read <code>${key}</code> afterwards.
      <//>`
    }
  </article>`;
}
