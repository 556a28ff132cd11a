// Messages, with the calls that they make.
import { useDraft } from "../drafts.js";
import { textOf, withText } from "../format.js";
import { currentPlace, linkTo } from "../place.js";
import { html, memo, useState } from "../vendor/preact.js";
import { Subagent, ToolCall } from "./calls.js";
import { Attachments, Sources } from "./content.js";
import { Markdown } from "./markdown.js";
import { Confirm, Fold, Form, Pre, TextArea } from "./widgets.js";

/** `rewind` is given while the thread can be edited. `live` says that the last one may go on.
 * `after` draws what follows a message. */
export function Messages({ messages, outline, live, links, rewind, after }) {
  const lastAsked = messages.findLastIndex(({ role }) => role === "user");
  const draw = (message, at) => {
    if (message.role === "user" && noticeIn(message)) {
      return html`<${ChildNotice} key=${message.id} message=${message} links=${links} />`;
    }
    if (message.role === "user") {
      return html`<${UserMessage} key=${message.id} message=${message} rewind=${rewind} early=${at < lastAsked} />`;
    }
    if (message.role === "assistant") {
      const using = message.toolCalls?.length ? outline : undefined;
      return html`<${Reply} key=${message.id} message=${message} outline=${using} />`;
    }
    const open = Boolean(live && at === messages.length - 1);
    return html`<${Aside} key=${message.id} message=${message} open=${open} />`;
  };
  return messages.flatMap((message, at) => [draw(message, at), ...(after?.(message) ?? [])]);
}

// Deep Agents wakes a parent with a user message of this form.
const NOTICE =
  /^\[SYSTEM NOTIFICATION - NOT USER INPUT\][^<]*<task-notification>\s*<task-id>(.*)<\/task-id>\s*<agent-name>(.*)<\/agent-name>\s*<status>(.*)<\/status>/;
const NEWS = {
  success: "has finished",
  error: "has failed",
  timeout: "has run out of time",
  cancelled: "was stopped",
  waiting: "waits for you",
};

const noticeIn = (message) => NOTICE.exec(textOf(message));

function ChildNotice({ message, links }) {
  const [, threadId, name, status] = noticeIn(message) ?? [];
  const child = links?.children.find((one) => one.threadId === threadId);
  return html`<div class="notice muted">
    <p>
      The background task of <strong>${name}</strong> ${NEWS[status] ?? "has news"}.${" "}
      ${child && html`<a href=${linkTo({ agent: child.agent, thread: threadId })}>Open its thread</a>`}
    </p>
    <${Fold} summary="What the agent was told">${() => html`<${Pre} text=${textOf(message)} />`}<//>
  </div>`;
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
    <${Attachments} content=${message.metadata?.runwire?.parts} />
    <${Sources} citations=${message.metadata?.runwire?.citations} />
    ${calls.length > 0 && html`<div class="calls">${calls}</div>`}
  </article>`;
});

export const UserMessage = memo(({ message, rewind, pending, early }) => {
  // A copy has the ids of its source's messages.
  const [edit, setEdit] = useDraft(`edit.${currentPlace().thread}.${message.id}`);
  const [draft, setDraft] = [edit?.text, (text) => setEdit(text === undefined ? text : { text })];
  const [asking, setAsking] = useState();
  const cancel = () => setDraft(undefined);
  const replace = async (changed) => {
    setAsking();
    if (await rewind?.(changed)) cancel();
  };
  const start = early ? setAsking : replace;
  const save = () =>
    draft.trim() && start(draft === textOf(message) ? message : withText(message, draft));
  const question =
    asking &&
    html`<${Confirm} title="Remove the later turns?" action="Remove and run" confirm=${() => replace(asking)} close=${() => setAsking()}>
      All that follows this message is removed, for everyone who sees this thread.
    <//>`;
  if (draft !== undefined) {
    return html`<${Form} class="editing" submit=${save}>
      ${question}
      <${TextArea} aria-label="Edited message" value=${draft} set=${setDraft} cancel=${cancel} focus />
      <div class="buttons">
        <span class="muted">All that follows it is replaced.</span>
        <button type="button" onClick=${cancel}>Cancel</button>
        <button class="primary" disabled=${!rewind || !draft.trim()}>Save and run</button>
      </div>
    <//>`;
  }
  return html`<article class=${pending ? "user pending" : "user"}>
    ${question}
    <${Attachments} content=${message.content} />
    <p class="plain" dir="auto">${textOf(message)}</p>
    <div class="actions">
      ${
        rewind &&
        html`
        <button class="link" onClick=${() => setDraft(textOf(message))}>Edit</button>
        <button class="link" onClick=${() => start(message)}>Regenerate</button>`
      }
    </div>
  </article>`;
});
