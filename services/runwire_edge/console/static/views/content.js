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

/** The sources that a reply cites. */
export function Sources({ citations }) {
  const source = ({ url, title, cited_text: quoted }) => {
    const label = String(title ?? url ?? quoted ?? "A source");
    return /^https?:/i.test(url)
      ? html`<li><a href=${url} target="_blank" rel="noopener noreferrer">${label}</a></li>`
      : html`<li>${label}</li>`;
  };
  return (
    citations?.length > 0 &&
    html`<ol class="sources" aria-label="Sources">${citations.map(source)}</ol>`
  );
}

/** A file as a part of a user's message. */
export async function partOf(file) {
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  const mimeType = file.type || "application/octet-stream";
  const type = mimeType.match(/^(image|audio|video)\//)?.[1] ?? "document";
  const source = { type: "data", mimeType, value: url.slice(url.indexOf(",") + 1) };
  return { type, source, metadata: { filename: file.name } };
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
