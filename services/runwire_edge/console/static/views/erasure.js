// For admins: erasing a user. A dry run first says what would go.
import { useDraft } from "../drafts.js";
import { count } from "../format.js";
import { sleep } from "../time.js";
import { html, useState } from "../vendor/preact.js";
import { useAction } from "./requests.js";
import { Confirm, Form, Problem } from "./widgets.js";

// The edge answers within 20 s, with what it has done so far.
const PATIENCE = 60_000;
const NOUNS = {
  threads: "thread",
  runs: "run",
  feedback: "rating",
  crons: "cron",
  webhooks: "webhook",
  usageDays: "usage record",
  items: "store item",
};

const listOf = (removed) =>
  Object.entries(NOUNS)
    .flatMap(([kind, noun]) => (removed[kind] ? count(removed[kind], noun) : []))
    .join(", ") || "nothing";

export function Erasure({ api, erased }) {
  const [typed, setTyped] = useDraft("erasure", { user: "", namespaces: "" });
  const [{ preview, report }, show] = useState({});
  const { run, isBusy, problem } = useAction(api);
  const ask = ({ user, namespaces }, isDry) => {
    const named = namespaces.split(/[\s,]+/).filter(Boolean);
    const query = new URLSearchParams([
      ["dry_run", String(isDry)],
      ...named.map((one) => ["namespace", one]),
    ]);
    return api.call("DELETE", `users/${encodeURIComponent(user)}?${query}`, { patience: PATIENCE });
  };
  const look = () => run(async () => show({ preview: { ...typed, ...(await ask(typed, true)) } }));
  const erase = () =>
    run(async () => {
      const removed = {};
      show({});
      for (;;) {
        const part = await ask(preview, false);
        for (const kind of Object.keys(NOUNS))
          removed[kind] = (removed[kind] ?? 0) + part.removed[kind];
        show({ report: { ...part, removed } });
        if (part.done) break;
        await sleep(1000);
      }
      setTyped(undefined);
      erased();
    });
  const field = (name, label, rest) => html`<label>${label}
    <input dir="auto" value=${typed[name]} onInput=${({ target }) => setTyped({ ...typed, [name]: target.value })} ...${rest} />
  </label>`;
  return html`<${Form} class="card" aria-label="Erase a user" submit=${look}>
    <h2>Erase a user</h2>
    <p class="muted">This removes their threads of every agent, with runs, copies, crons and analytics rows. Revoke their tokens first.</p>
    ${field("user", "The user's id", { required: true })}
    ${field("namespaces", "Their namespaces in the store (optional)", { placeholder: "memories.ann" })}
    <div class="buttons"><button disabled=${isBusy}>See what would go</button></div>
    <${Problem}>${problem}<//>
    <div role="status">
      ${
        report &&
        html`<p><strong>${report.done ? "Erased" : "Erasing"} ${report.userId}: ${listOf(report.removed)}.</strong> ${report.waitsFor}</p>
        ${report.done && report.notes.map((note) => html`<p class="muted">${note}</p>`)}`
      }
    </div>
    ${
      preview &&
      html`<${Confirm} title=${`Erase ${preview.userId}?`} action="Erase for good" confirm=${erase} close=${() => show({})}>
        This removes ${listOf(preview.removed)}. It cannot be undone.
      <//>`
    }
  <//>`;
}
