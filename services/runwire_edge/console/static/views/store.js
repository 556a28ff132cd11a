// LangGraph's store: what agents remember across threads.
import { ago, parseObject, pretty } from "../format.js";
import { html, useState } from "../vendor/preact.js";
import { useLoaded } from "./requests.js";
import { ApiPage, Confirm, Empty, Fold, Form, Pre, Problem, TextArea } from "./widgets.js";

const PAGE = 50;
const LISTED_NAMESPACES = 1000;

const nameOf = (namespace) => namespace.join(" / ");

export function Store({ api, menu }) {
  const [{ prefix, query, pages }, setWanted] = useState({ prefix: [], query: "", pages: 1 });
  const [typed, setTyped] = useState("");
  const found = useLoaded(async () => {
    const body = { namespace_prefix: prefix, query: query || undefined, refresh_ttl: false };
    const listing = { body: { limit: LISTED_NAMESPACES } };
    const { namespaces } = await api.call("POST", "store/namespaces", listing);
    return { namespaces, ...(await api.paged("store/items/search", body, PAGE, pages)) };
  }, [api, prefix, query, pages]);
  const { namespaces, items, more } = found.value ?? {};
  const choose = ({ target }) =>
    setWanted({ prefix: namespaces[target.selectedIndex - 1] ?? [], query, pages: 1 });
  const entry = (item) =>
    html`<${Item} key=${JSON.stringify([item.namespace, item.key])} api=${api} item=${item} refresh=${found.refresh} />`;
  return html`<${ApiPage} title="Store" menu=${menu} request=${found}>
    ${
      namespaces &&
      html`<${Form} class="buttons" submit=${() => setWanted({ prefix: [...prefix], query: typed.trim(), pages: 1 })}>
        <select aria-label="Namespace" onChange=${choose}>
          <option>All namespaces</option>
          ${namespaces.map((one) => html`<option selected=${nameOf(one) === nameOf(prefix)}>${nameOf(one)}</option>`)}
        </select>
        <input type="search" aria-label="Search by meaning" placeholder="Search by meaning" value=${typed} onInput=${({ target }) => setTyped(target.value)} />
        <button>Search</button>
      <//>`
    }
    ${
      query &&
      items?.length > 0 &&
      items.every(({ score }) => score == null) &&
      html`<p class="muted" role="status">These items have no embeddings, so they are not ranked. Set <code>store.index</code> in langgraph.json.</p>`
    }
    ${items?.length === 0 && html`<${Empty} title="No items"><p>What agents put in the store shows here.</p><//>`}
    ${items?.map(entry)}
    ${more && html`<button onClick=${() => setWanted({ prefix, query, pages: pages + 1 })}>Show more</button>`}
  <//>`;
}

function Item({ api, item: { namespace, key, value, updated_at: updated }, refresh }) {
  const [draft, setDraft] = useState();
  const [asking, setAsking] = useState(false);
  const [problem, setProblem] = useState();
  const change = (method, rest) => {
    setAsking(false);
    return api.call(method, "store/items", { body: { namespace, key, ...rest } }).then(
      () => {
        setDraft();
        setProblem();
        refresh();
      },
      ({ message }) => setProblem(message),
    );
  };
  const save = () =>
    parseObject(draft)
      ? change("PUT", { value: parseObject(draft) })
      : setProblem("The value must be a JSON object.");
  const summary = html`<strong class="name" dir="auto">${key}</strong>
    <span class="hint">${nameOf(namespace)}</span><span class="time">${ago(Date.parse(updated))}</span>`;
  const shown = () => html`<${Pre} text=${pretty(value)} />
    <div class="buttons">
      <button onClick=${() => setDraft(pretty(value))}>Edit</button>
      <button onClick=${() => setAsking(true)}>Delete</button>
    </div>`;
  const editor = () => html`<${Form} class="editing" submit=${save}>
    <${TextArea} aria-label="Value, as JSON" class="code" multiline focus value=${draft} set=${setDraft} cancel=${() => setDraft()} />
    <p class="muted">Saving gives the item the store's default expiry and search fields, in place of any of its own.</p>
    <div class="buttons"><button class="primary">Save</button><button type="button" onClick=${() => setDraft()}>Cancel</button></div>
  <//>`;
  return html`<article class="card">
    <${Fold} summary=${summary}>${draft === undefined ? shown : editor}<//>
    <${Problem}>${problem}<//>
    ${
      asking &&
      html`<${Confirm} title="Delete this item?" action="Delete item" confirm=${() => change("DELETE")} close=${() => setAsking(false)}>
        No agent can read <code>${key}</code> afterwards.
      <//>`
    }
  </article>`;
}
