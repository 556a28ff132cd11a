// What a run gets besides a message: its context, and the input of a graph with no messages.
import { useDraft } from "../drafts.js";
import { fieldsOf, firstValues } from "../schema.js";
import { html, useState } from "../vendor/preact.js";
import { SchemaFields } from "./schema-form.js";
import { Dialog, Form } from "./widgets.js";

// The server fills these in.
const SERVERS_OWN = ["identity", "forwarded_props", "copilotkit"];

export const contextFields = (about) =>
  fieldsOf(about?.contextSchema).filter(({ name }) => !SERVERS_OWN.includes(name));

export function SettingsDialog({ session, about, close }) {
  const all = contextFields(about);
  const fields = all.filter(({ name }) => about.settable.includes(name));
  const fixed = all.filter((field) => !fields.includes(field)).map(({ name }) => name);
  const saved = { ...firstValues(fields), ...session.recalled("context") };
  const [values, setValues] = useDraft(`settings.${session.agent}`, saved);
  // They are sent, since a retry with no context would keep that of the run before it.
  const defaults = Object.fromEntries(fields.map((field) => [field.name, field.default]));
  const dismiss = () => {
    setValues(undefined);
    close();
  };
  const save = (context) => {
    session.remember("context", context);
    dismiss();
  };
  return html`<${Dialog} title="Run settings" close=${dismiss}>
    <${Form} class="editing" submit=${() => save(values)}>
      <p class="muted">The context of the runs that you start from this tab, on any thread of this agent.</p>
      <${SchemaFields} fields=${fields} values=${values} set=${setValues} />
      ${fixed.length > 0 && html`<p class="muted">The edge's <code>--client-keys</code> does not let you set: ${fixed.join(", ")}.</p>`}
      <div class="buttons">
        <button type="button" onClick=${() => save(defaults)}>Use the defaults</button>
        <button class="primary">Save</button>
      </div>
    <//>
  <//>`;
}

/** It stands where the box for messages would. */
export function InputForm({ session, about }) {
  const declared = fieldsOf(about.inputSchema);
  const fields = declared.length ? declared : [{ name: "input", title: "Input", kind: "json" }];
  const [values, setValues] = useState({ ...firstValues(fields), ...session.recalled("input") });
  const change = (changed) => {
    setValues(changed);
    session.remember("input", changed);
  };
  const submit = () => session.submit(declared.length ? values : (values.input ?? {}));
  return html`<${Form} class="input card" aria-label="Input" submit=${submit}>
    <${SchemaFields} fields=${fields} values=${values} set=${change} />
    <div class="buttons">
      <button class="primary">Run</button>
      ${session.busy && html`<button type="button" onClick=${() => session.stop()}>Stop</button>`}
    </div>
  <//>`;
}
