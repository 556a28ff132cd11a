// Messages, with the calls that they make.
import { textOf, withText } from "../format.js";
import { html, memo, useState } from "../vendor/preact.js";
import { Subagent, ToolCall } from "./calls.js";
import { Attachments } from "./content.js";
import { Markdown } from "./markdown.js";
import { Fold, Form, TextArea } from "./widgets.js";

/** `rewind` is given while the thread can be edited. `live` says that the last one may go on. */
export function Messages({ messages, outline, live, rewind }) {
  return messages.map((message, at) => {
    const last = at === messages.length - 1;
    if (message.role === "user") {
      return html`<${UserMessage} key=${message.id} message=${message} rewind=${rewind} />`;
    }
    if (message.role === "assistant") {
      const using = message.toolCalls?.length ? outline : undefined;
      return html`<${Reply} key=${message.id} message=${message} outline=${using} />`;
    }
    return html`<${Aside} key=${message.id} message=${message} open=${Boolean(live && last)} />`;
  });
}

const Aside = memo(({ message, open }) => {
  const title = message.role === "reasoning" ? "Reasoning" : "Instructions";
  return html`<${Fold} class="reasoning" summary=${title} open=${open}>
    ${() => html`<${Markdown} text=${textOf(message)} />`}
  <//>`;
});

const Reply = memo(({ message, outline }) => {
  const calls = (message.toolCalls ?? []).map((call) => {
    const about = outline.about(call);
    const own = outline.messages(call.id);
    if (call.function.name !== "task" && !own.length) {
      return html`<${ToolCall} key=${call.id} call=${call} ...${about} />`;
    }
    const live = about.status === "running";
    const transcript = () => html`<${Messages} messages=${own} outline=${outline} live=${live} />`;
    return html`<${Subagent} key=${call.id} call=${call} ...${about} silent=${!own.length} transcript=${transcript} />`;
  });
  return html`<article class="reply">
    ${message.content && html`<${Markdown} text=${textOf(message)} />`}
    ${calls.length > 0 && html`<div class="calls">${calls}</div>`}
  </article>`;
});

export const UserMessage = memo(({ message, rewind, pending }) => {
  const [draft, setDraft] = useState();
  const cancel = () => setDraft(undefined);
  const save = async () => {
    if (draft.trim() && (await rewind?.(withText(message, draft)))) cancel();
  };
  if (draft !== undefined) {
    return html`<${Form} class="editing" submit=${save}>
      <${TextArea} aria-label="Edited message" value=${draft} set=${setDraft} escape=${cancel} focus />
      <div class="buttons">
        <span class="muted">All that follows it is replaced.</span>
        <button type="button" onClick=${cancel}>Cancel</button>
        <button class="primary" disabled=${!rewind || !draft.trim()}>Save and run</button>
      </div>
    <//>`;
  }
  return html`<article class=${pending ? "user pending" : "user"}>
    <${Attachments} content=${message.content} />
    <p class="plain" dir="auto">${textOf(message)}</p>
    <div class="actions">
      ${
        rewind &&
        html`
        <button class="link" onClick=${() => setDraft(textOf(message))}>Edit</button>
        <button class="link" onClick=${() => rewind(message)}>Regenerate</button>`
      }
    </div>
  </article>`;
});
