// One interrupt: an approval, a question, or a pause. `draft` is the key for what is typed into it.
import { useDraft } from "../drafts.js";
import { parseObject, parseVerbatim, pretty } from "../format.js";
import { fieldsOf, firstValues } from "../schema.js";
import { html, useEffect, useState } from "../vendor/preact.js";
import { SchemaFields } from "./schema-form.js";
import { Fold, Form, Pre, Problem, TextArea } from "./widgets.js";

const UNREAD_FOR = 400;

/** A click that was meant for the card before this one must not count: the second of a double
 * click, or one that comes before anyone could have read this. */
function Consent({ consent, children }) {
  const [isArmed, setArmed] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setArmed(true), UNREAD_FOR);
    return () => clearTimeout(timer);
  }, []);
  const click = ({ detail }) => (detail === 0 || (detail === 1 && isArmed)) && consent();
  return html`<button class="primary" aria-disabled=${!isArmed} onClick=${click}>${children}</button>`;
}

const resolved = (payload) => ({ status: "resolved", payload });

const DECISIONS = {
  edit: {
    button: "Edit",
    field: "Arguments, as JSON",
    confirm: "Approve with changes",
    done: "Approved with changes",
    payload: (text) => parseObject(text) && { approved: true, editedArgs: parseObject(text) },
    problem: "The arguments must be a JSON object.",
  },
  respond: {
    button: "Reply instead",
    field: "The result that the model gets",
    confirm: "Send reply",
    done: "Replied",
    payload: (text) => text.trim() && { type: "respond", message: text },
    problem: "Write a reply first.",
  },
  reject: {
    button: "Reject",
    field: "Reason, for the model (optional)",
    confirm: "Confirm rejection",
    done: "Rejected",
    payload: (text) => ({ approved: false, ...(text.trim() && { reason: text }) }),
  },
};

/** The client has rounded the interrupt's large integers. The call still has them as text. */
function exactArgs({ messages }, { toolCallId, metadata: { runwire } }) {
  const calls = messages.flatMap((message) => message.toolCalls ?? []);
  const exact = parseObject(calls.find(({ id }) => id === toolCallId)?.function.arguments);
  const same = exact && pretty(JSON.parse(pretty(exact))) === pretty(runwire.args);
  return same ? exact : runwire.args;
}

/** Without `mayApprove` the call waits for an approver, and this user can only refuse it. */
export function Approval({ session, interrupt, draft, idle, mayApprove, answer }) {
  const {
    tool,
    mayHaveRun,
    decisions: all = ["approve", "edit", "reject"],
  } = interrupt.metadata.runwire;
  const decisions = all.filter((name) => mayApprove || !["approve", "edit"].includes(name));
  const [args] = useState(() => exactArgs(session, interrupt));
  const [mode, setMode] = useDraft(`${draft}.mode`);
  const [texts, setTexts] = useDraft(`${draft}.texts`, {
    edit: pretty(args),
    respond: "",
    reject: "",
  });
  const [problem, setProblem] = useState();
  const decision = DECISIONS[mode];
  const choose = (chosen) => {
    setMode(chosen);
    setProblem();
  };
  const submit = () => {
    const payload = decision.payload(texts[mode]);
    setProblem(payload ? undefined : decision.problem);
    if (payload) answer(decision.done, resolved(payload));
  };
  // Deep Agents' stock description only repeats the tool and its arguments.
  const [description] = (interrupt.message ?? "").split(`\n\nTool: ${tool}\n`);
  return html`
    <h3>Allow <code>${tool}</code>?</h3>
    ${mayHaveRun && html`<p class="problem"><strong>This call may have run already.</strong> It was started, and no result was saved. Approving runs it again.</p>`}
    <p class="plain muted">${mayHaveRun ? description.replace(/^.*?\. /, "") : description}</p>
    ${!mayApprove && html`<p role="status">This call waits for an approver. You can only refuse it.</p>`}
    ${(mode !== "edit" || idle) && html`<${Pre} text=${mode === "edit" ? texts.edit : pretty(args)} />`}
    ${
      !idle &&
      !decision &&
      html`<div class="buttons">
      ${
        decisions.includes("approve") &&
        html`<${Consent} consent=${() => answer("Approved", resolved({ approved: true }))}>Approve<//>`
      }
      ${
        !decisions.includes("reject") &&
        html`<button onClick=${() => answer("Declined", { status: "cancelled" })}>Decline</button>`
      }
      ${Object.entries(DECISIONS).map(
        ([name, { button }]) =>
          decisions.includes(name) &&
          html`<button onClick=${() => choose(name)}>${button}</button>`,
      )}
    </div>`
    }
    ${
      !idle &&
      decision &&
      html`<${Form} submit=${submit}>
      <label>${decision.field}
        <${TextArea} class=${mode === "edit" && "code"} multiline=${mode === "edit"} focus cancel=${choose}
          value=${texts[mode]} set=${(text) => setTexts({ ...texts, [mode]: text })} />
      </label>
      <${Problem}>${problem}<//>
      <div class="buttons">
        <button class="primary">${decision.confirm}</button>
        <button type="button" onClick=${() => choose()}>Back</button>
      </div>
    <//>`
    }`;
}

export function Question({ interrupt, draft, idle, answer }) {
  const { message, responseSchema: schema, metadata } = interrupt;
  const { value } = metadata.runwire;
  const fields = fieldsOf(schema);
  const hasForm = fields.length > 0;
  const [values, setValues] = useDraft(`${draft}.values`, firstValues(fields));
  const [json, setJson] = useDraft(
    `${draft}.json`,
    Boolean(schema) && schema.type !== "string" && !hasForm,
  );
  const [text, setText] = useDraft(`${draft}.text`, "");
  const [problem, setProblem] = useState();
  const submit = () => {
    try {
      answer("Answered", resolved(json ? parseVerbatim(text) : hasForm ? values : text));
      setProblem();
    } catch (error) {
      setProblem(`That is not JSON: ${error.message}`);
    }
  };
  const more = value != null && value !== message && !(message && Object.keys(value).length === 1);
  return html`
    <h3 class="plain" dir="auto">${message ?? "The agent asks for input"}</h3>
    ${more && html`<${Pre} text=${pretty(value)} />`}
    ${schema && (json || !hasForm) && html`<${Fold} summary="The answer's schema" open>${() => html`<${Pre} text=${pretty(schema)} />`}<//>`}
    ${
      !idle &&
      html`<${Form} submit=${submit}>
      ${
        hasForm && !json
          ? html`<${SchemaFields} fields=${fields} values=${values} set=${setValues} />`
          : html`<${TextArea} aria-label="Answer" class=${json && "code"} multiline=${json} value=${text} set=${setText} />`
      }
      <${Problem}>${problem}<//>
      <div class="buttons">
        <button class="primary">Send answer</button>
        <button type="button" onClick=${() => answer("Dismissed", { status: "cancelled" })}>Dismiss</button>
        <label class="check"><input type="checkbox" checked=${json} onChange=${() => setJson(!json)} /> As JSON</label>
      </div>
    <//>`
    }`;
}

/** The run stands between two steps, at its budget or at a breakpoint. */
export function Pause({ interrupt, idle, answer }) {
  const { budget } = interrupt.metadata.runwire;
  return html`
    <h3>${budget ? "The run has reached its budget" : "The run is at a breakpoint"}</h3>
    <p class="plain muted" dir="auto">${interrupt.message}</p>
    ${
      !idle &&
      html`<div class="buttons">
        <${Consent} consent=${() => answer("Goes on", resolved({ approved: true }))}>Go on<//>
        <button onClick=${() => answer("Ended", { status: "cancelled" })}>End the turn</button>
      </div>`
    }`;
}
