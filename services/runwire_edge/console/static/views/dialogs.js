// The dialogs: a token, a read-only link, a new title, and the question before a delete.
import { useDraft } from "../drafts.js";
import { clock } from "../format.js";
import { linkTo } from "../place.js";
import { html, useEffect, useRef, useState } from "../vendor/preact.js";
import { useAction } from "./requests.js";
import { Confirm, Dialog, Form, Problem } from "./widgets.js";

const LIFETIMES = { 900: "15 minutes", 3600: "1 hour", 86400: "1 day" };

export function TokenForm({ refusal, signIn }) {
  const [text, setText] = useState("");
  const [remember, setRemember] = useState(false);
  const field = useRef();
  useEffect(() => field.current.focus(), []);
  const token = text.trim().replace(/^Bearer\s+/i, "");
  const odd = /[^\x20-\x7e]/.test(token) && "A token holds only ASCII characters.";
  return html`<${Form} class="sign-in" submit=${() => token && !odd && signIn(token, remember)}>
    <img src="console/icon.svg" alt="" />
    <h1>This edge needs a token</h1>
    <label>JWT or API key
      <input ref=${field} type="password" autocomplete="off" value=${text} onInput=${(event) => setText(event.target.value)} />
    </label>
    <label class="check">
      <input type="checkbox" checked=${remember} onChange=${() => setRemember(!remember)} /> Remember it in this browser
    </label>
    <${Problem}>${odd || refusal}<//>
    <button class="primary">Continue</button>
  <//>`;
}

export function ShareDialog({ api, session, close }) {
  const [ttl, setTtl] = useState("3600");
  const [{ token, expiresAt, message }, setMinted] = useState({});
  const [copied, setCopied] = useState("");
  const field = useRef();
  useEffect(() => {
    let wanted = true;
    const show = (minted) => wanted && setMinted(minted);
    api.call("POST", `${session.url}/tokens?ttl=${ttl}`).then(show, show);
    return () => {
      wanted = false;
      setMinted({});
      setCopied("");
    };
  }, [ttl]);
  const link = token
    ? new URL(linkTo({ agent: session.agent, thread: session.threadId, token }), location.href).href
    : "";
  const copy = async () => {
    field.current.select();
    try {
      await navigator.clipboard.writeText(link);
      setCopied("Copied.");
    } catch {
      setCopied("The browser does not let this page copy. The link is selected.");
    }
  };
  return html`<${Dialog} title="Read-only link" close=${close}>
    <p>Anyone with this link can watch this one thread, and change nothing. It cannot be taken back.</p>
    <input ref=${field} readonly aria-label="Link" value=${link} />
    <${Problem}>${message}<//>
    <p class="muted" role="status">${expiresAt && `It works until ${clock(expiresAt)}.`} ${copied}</p>
    <div class="buttons">
      <select aria-label="Lifetime" value=${ttl} onChange=${(event) => setTtl(event.target.value)}>
        ${Object.entries(LIFETIMES).map(([seconds, label]) => html`<option value=${seconds}>${label}</option>`)}
      </select>
      <button class="primary" disabled=${!token} onClick=${copy}>Copy link</button>
    </div>
  <//>`;
}

export function RenameDialog({ api, session, close, title, renamed }) {
  const [{ text }, setDraft] = useDraft(`title.${session.url}`, { text: title });
  const { run, problem } = useAction(api);
  const dismiss = () => {
    setDraft(undefined);
    close();
  };
  const save = () =>
    run(async () => {
      renamed(
        (await api.call("PATCH", session.url, { body: { title: text.trim() || text } })).title,
      );
      dismiss();
    });
  return html`<${Dialog} title="Rename this thread" close=${dismiss}>
    <${Form} class="editing" submit=${save}>
      <label>Title<input required dir="auto" value=${text} onInput=${(event) => setDraft({ text: event.target.value })} /></label>
      <${Problem}>${problem}<//>
      <div class="buttons"><button class="primary">Rename</button></div>
    <//>
  <//>`;
}

export function DeleteDialog({ api, session, close, deleted }) {
  const { run, problem } = useAction(api);
  const remove = () => run(() => api.call("DELETE", session.url).then(deleted));
  return html`<${Confirm} title="Delete this thread?" action="Delete" confirm=${remove} close=${close} problem=${problem}>
    Its runs stop, and its messages, files and events are removed for good.
  <//>`;
}
