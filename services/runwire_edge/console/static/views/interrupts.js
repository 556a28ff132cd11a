// What the agent waits for. One run must answer all of it, so the answers go once all are given.
import { parseExactly, parseObject, pretty } from "../format.js";
import { fieldsOf, firstValues } from "../schema.js";
import { html, useEffect, useState } from "../vendor/preact.js";
import { SchemaFields } from "./schema-form.js";
import { Fold, Form, Pre, Problem, TextArea } from "./widgets.js";

export function Interrupts({ session, readOnly }) {
  const { interrupts, problems } = session;
  const [answers, setAnswers] = useState(new Map());
  useEffect(() => setAnswers(new Map()), [JSON.stringify(interrupts)]);
  const answer = async (interruptId, label, entry) => {
    const given = new Map(answers).set(interruptId, { label, entry: { interruptId, ...entry } });
    setAnswers(given);
    if (!interrupts.every(({ id }) => given.has(id))) return;
    const sent = await session.resume(interrupts.map(({ id }) => given.get(id).entry));
    setAnswers(sent ? new Map() : answers);
  };
  const undo = (id) => setAnswers(new Map([...answers].filter(([other]) => other !== id)));
  const card = (interrupt) => {
    const { id, metadata } = interrupt;
    const Kind = metadata.runwire.kind === "question" ? Question : Approval;
    const title = Kind === Question ? "Question" : `Approval of ${metadata.runwire.tool}`;
    return html`<section key=${id} class="interrupt" tabindex="-1" aria-label=${title}>
      <${Kind} key=${JSON.stringify(interrupt)} session=${session} interrupt=${interrupt} idle=${readOnly || answers.has(id)} answer=${(...given) => answer(id, ...given)} />
      <${Problem}>${problems.get(id)}<//>
      ${
        answers.has(id) &&
        html`<p class="buttons">
        <strong>${answers.get(id).label}</strong>
        <button class="link" onClick=${() => undo(id)}>Change</button>
      </p>`
      }
    </section>`;
  };
  // Hidden and not removed, so that what was typed outlives a refusal.
  return html`<div class="interrupts" hidden=${session.busy || !interrupts.length}>
    ${interrupts.map(card)}
    ${
      interrupts.length > 1 &&
      !readOnly &&
      html`<p class="muted">
      ${answers.size} of ${interrupts.length} answered. The agent goes on when all are.
    </p>`
    }
  </div>`;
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

function Approval({ session, interrupt, idle, answer }) {
  const { tool, decisions = ["approve", "edit", "reject"] } = interrupt.metadata.runwire;
  const [args] = useState(() => exactArgs(session, interrupt));
  const [mode, setMode] = useState();
  const [texts, setTexts] = useState({ edit: pretty(args), respond: "", reject: "" });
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
    <p class="plain muted">${description}</p>
    ${(mode !== "edit" || idle) && html`<${Pre} text=${mode === "edit" ? texts.edit : pretty(args)} />`}
    ${
      !idle &&
      !decision &&
      html`<div class="buttons">
      ${
        decisions.includes("approve") &&
        html`<button class="primary" onClick=${() => answer("Approved", resolved({ approved: true }))}>Approve</button>`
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

function Question({ interrupt, idle, answer }) {
  const { message, responseSchema: schema, metadata } = interrupt;
  const { value } = metadata.runwire;
  const fields = fieldsOf(schema);
  const hasForm = fields.length > 0;
  const [values, setValues] = useState(() => firstValues(fields));
  const [json, setJson] = useState(Boolean(schema) && schema.type !== "string" && !hasForm);
  const [text, setText] = useState("");
  const [problem, setProblem] = useState();
  const submit = () => {
    try {
      answer("Answered", resolved(json ? parseExactly(text) : hasForm ? values : text));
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
