// The controls for the fields of a JSON Schema.
import { parseExactly } from "../format.js";
import { html, useState } from "../vendor/preact.js";

export function SchemaFields({ fields, values, set }) {
  return fields.map((field) => {
    const [label, value] = [field.title ?? field.name, values[field.name]];
    const change = (changed) => set({ ...values, [field.name]: changed });
    const Control = { enum: Choice, json: JsonText, string: Text }[field.kind] ?? Numeric;
    const control =
      field.kind === "boolean"
        ? html`<label class="check"><input type="checkbox" checked=${Boolean(value)} onChange=${() => change(!value)} /> ${label}</label>`
        : html`<label>${label}${field.kind === "json" && ", as JSON"}<${Control} field=${field} value=${value} change=${change} /></label>`;
    return html`<div key=${field.name} class="field">
      ${control}${field.description && html`<p class="muted">${field.description}</p>`}
    </div>`;
  });
}

const Choice = ({ field, value, change }) =>
  html`<select required=${field.required} onChange=${({ target }) => change(field.enum[target.selectedIndex - 1])}>
    <option value="" />
    ${field.enum.map((option) => html`<option selected=${option === value}>${String(option)}</option>`)}
  </select>`;

const Text = ({ field, value, change }) =>
  html`<textarea rows="1" dir="auto" required=${field.required} value=${value ?? ""}
    onInput=${({ target }) => change(target.value || undefined)} />`;

const Numeric = ({ field, value, change }) =>
  html`<input type="number" step=${field.kind === "integer" ? 1 : "any"} required=${field.required}
    min=${field.minimum} max=${field.maximum} defaultValue=${value}
    onInput=${({ target }) => change(target.value ? target.valueAsNumber : undefined)} />`;

/** Its form cannot be submitted while the text is not JSON. */
function JsonText({ field, value, change }) {
  const [text, setText] = useState(() => JSON.stringify(value) ?? "");
  const read = ({ target }) => {
    setText(target.value);
    try {
      change(target.value.trim() ? parseExactly(target.value) : undefined);
      target.setCustomValidity("");
    } catch (error) {
      target.setCustomValidity(`That is not JSON: ${error.message}`);
    }
  };
  return html`<textarea class="code" rows="1" dir="ltr" required=${field.required} value=${text} onInput=${read} />`;
}
