// LangGraph's store: what agents remember across threads.
import { parseVerbatim } from "../format.js";
import { html, useEffect, useState } from "../vendor/preact.js";
import { useLoaded } from "./requests.js";
import { editedItems, Item, keyOf, nameOf } from "./store-item.js";
import { ApiPage, Empty, Form } from "./widgets.js";

const PAGE = 50;
const LISTED_NAMESPACES = 1000;

export function Store({ api, menu }) {
  const [{ prefix, query, pages }, setWanted] = useState({ prefix: [], query: "", pages: 1 });
  const [typed, setTyped] = useState("");
  const found = useLoaded(async () => {
    const body = { namespace_prefix: prefix, query: query || undefined, refresh_ttl: false };
    const listing = { body: { limit: LISTED_NAMESPACES } };
    const { namespaces } = await api.call("POST", "store/namespaces", listing);
    return {
      namespaces,
      ...(await api.paged("store/items/search", body, PAGE, pages, parseVerbatim)),
    };
  }, [api, prefix, query, pages]);
  const { namespaces, items, more } = found.value ?? {};
  useEffect(() => {
    // A namespace goes with its last item.
    const isGone =
      prefix.length && !items?.length && namespaces?.every((one) => nameOf(one) !== nameOf(prefix));
    if (isGone) setWanted({ prefix: [], query, pages: 1 });
  }, [found.value]);
  // An item that is being edited stays, even if an agent has deleted it.
  const listed = new Map(
    [...(items ? editedItems() : []), ...(items ?? [])].map((item) => [keyOf(item), item]),
  );
  const choose = ({ target }) =>
    setWanted({ prefix: namespaces[target.selectedIndex - 1] ?? [], query, pages: 1 });
  const entry = (item) =>
    html`<${Item} key=${keyOf(item)} api=${api} item=${item} refresh=${found.refresh} />`;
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
    ${items && !listed.size && html`<${Empty} title="No items"><p>What agents put in the store shows here.</p><//>`}
    ${[...listed.values()].map(entry)}
    ${more && html`<button onClick=${() => setWanted({ prefix, query, pages: pages + 1 })}>Show more</button>`}
  <//>`;
}
