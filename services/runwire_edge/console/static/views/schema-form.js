// A form for a JSON Schema of an object with plain fields.
import { html } from "../vendor/preact.js";

const PLAIN = ["string", "number", "integer", "boolean"];

export function fitsForm(schema) {
  const fields = Object.values(schema?.properties ?? {});
  return fields.length > 0 && fields.every((field) => field.enum || PLAIN.includes(field.type));
}

/** The defaults. A box that is not ticked says false. */
export const firstValues = ({ properties }) =>
  Object.fromEntries(
    Object.entries(properties).map(([name, field]) => [
      name,
      field.default ?? (field.type === "boolean" ? false : undefined),
    ]),
  );

export function SchemaFields({ schema, values, set }) {
  return Object.entries(schema.properties).map(([name, field]) => {
    const [label, value] = [field.title ?? name, values[name]];
    const required = schema.required?.includes(name);
    const change = (changed) => set({ ...values, [name]: changed });
    if (field.type === "boolean") {
      return html`<label class="check"><input type="checkbox" checked=${value} onChange=${() => change(!value)} /> ${label}</label>`;
    }
    const isText = field.type === "string";
    const read = ({ target }) => change(isText ? target.value || undefined : target.value ? target.valueAsNumber : undefined);
    const control = field.enum
      ? html`<select required=${required} onChange=${({ target }) => change(field.enum[target.selectedIndex - 1])}>
          <option value="" />
          ${field.enum.map((option) => html`<option selected=${option === value}>${String(option)}</option>`)}
        </select>`
      : html`<input type=${isText ? "text" : "number"} step=${field.type === "integer" ? 1 : "any"} required=${required}
          min=${field.minimum} max=${field.maximum} defaultValue=${value} onInput=${read} />`;
    return html`<label>${label}${control}</label>${field.description && html`<p class="muted">${field.description}</p>`}`;
  });
}
