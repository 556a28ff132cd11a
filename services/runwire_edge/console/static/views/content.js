// The content of a user message or a tool result: text as it is, and attachments.
import { html } from "../vendor/preact.js";
import { Icon } from "./widgets.js";

/** Its type is one that no browser runs. */
export function download(name, content, base64) {
  const data = base64 ? Uint8Array.from(atob(content), (byte) => byte.charCodeAt(0)) : content;
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function Attachments({ content }) {
  const parts = Array.isArray(content) ? content.filter((part) => part.source) : [];
  return parts.length > 0 && html`<div class="attachments">${parts.map(attachment)}</div>`;
}

function attachment({ type, source, metadata }) {
  const name = String(metadata?.filename ?? type);
  const label = html`<${Icon} name="file" /> ${name}`;
  if (source.type === "data" && type === "image") {
    return html`<img alt=${name} src=${`data:${source.mimeType};base64,${source.value}`} />`;
  }
  if (source.type === "data") {
    return html`<button onClick=${() => download(name, source.value, true)}>${label}</button>`;
  }
  if (source.type === "url" && /^https?:/i.test(source.value)) {
    return html`<a class="button" href=${source.value} target="_blank" rel="noopener noreferrer">${label}</a>`;
  }
  return html`<span class="muted">${label}</span>`;
}
