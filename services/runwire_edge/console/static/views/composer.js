// The box to write in, with the files that go with the message.
import { html, useRef } from "../vendor/preact.js";
import { partOf } from "./content.js";
import { Form, IconButton, TextArea } from "./widgets.js";

export function Composer({ session, send }) {
  const { text: draft, attached } = session.unsent;
  const picker = useRef();
  const add = (files) =>
    session.attempt(async () => {
      const parts = await Promise.all([...files].map(partOf));
      session.attach([...session.unsent.attached, ...parts]);
    });
  const take = (event, { files }) => {
    if (!files.length) return;
    event.preventDefault();
    add(files);
  };
  const picked = ({ target }) => add(target.files).then(() => (target.value = ""));
  const chip = (part) => html`<li class="badge">
    ${part.metadata?.filename ?? part.type}
    <${IconButton} name="close" label=${`Remove ${part.metadata?.filename ?? part.type}`}
      onClick=${() => session.attach(attached.filter((other) => other !== part))} />
  </li>`;
  const isEmpty = () => !session.unsent.text.trim() && !session.unsent.attached.length;
  const submit = (steers) => isEmpty() || send(session.unsent.text, steers);
  const canSteer = Boolean(session.running) && !isEmpty();
  return html`
    ${
      session.interrupts.length > 0 &&
      draft.trim() &&
      html`<p class="aside muted" role="status">This box does not answer. The agent reads your message after you have answered above.</p>`
    }
    ${canSteer && html`<p class="aside muted">Steer reaches the agent before its next model call. Queue waits for this run to end.</p>`}
    ${attached.length > 0 && html`<ul class="aside chips" aria-label="Attached files">${attached.map(chip)}</ul>`}
    <${Form} class="composer" submit=${() => submit(false)}
      onPaste=${(event) => take(event, event.clipboardData)} onDrop=${(event) => take(event, event.dataTransfer)}
      onDragOver=${(event) => event.dataTransfer.types.includes("Files") && event.preventDefault()}>
      <input ref=${picker} type="file" multiple hidden onChange=${picked} />
      <${IconButton} name="clip" label="Attach files" onClick=${() => picker.current.click()} />
      <${TextArea} id="composer" aria-label="Message" rows="1" value=${draft}
        placeholder=${session.interrupts.length ? "Read after your answer" : `Message ${session.agent}`}
        set=${(text) => session.type(text)} focus=${matchMedia("(hover: hover)").matches} />
      ${session.busy && html`<button type="button" onClick=${() => session.stop()}>Stop</button>`}
      ${canSteer && html`<button type="button" onClick=${() => submit(true)}>Steer</button>`}
      <button class="primary" aria-disabled=${isEmpty()}>${canSteer ? "Queue" : "Send"}</button>
    <//>`;
}
