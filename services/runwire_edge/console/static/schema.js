// A JSON Schema of an object, as the fields of a form.

const PLAIN = ["string", "number", "integer", "boolean"];

/** Follows a reference, and takes `X | None` for X. */
function resolve(field, root) {
  const { $ref, anyOf, ...own } = field;
  const choices = anyOf?.filter((choice) => choice.type !== "null");
  // The title of a referenced type names the type, and not the field.
  if ($ref) return { ...root.$defs?.[$ref.split("/").at(-1)], title: undefined, ...own };
  return choices?.length === 1 ? { ...resolve(choices[0], root), ...own } : field;
}

/** Each has a `name`, `required`, and a `kind`: a plain type, "enum", or "json" for all others. */
export function fieldsOf(schema) {
  return Object.entries(schema?.properties ?? {}).map(([name, given]) => {
    const field = resolve(given, schema);
    const kind = field.enum ? "enum" : PLAIN.includes(field.type) ? field.type : "json";
    return { ...field, name, kind, required: Boolean(schema.required?.includes?.(name)) };
  });
}

/** The defaults. A required box that is not ticked says false. */
export const firstValues = (fields) =>
  Object.fromEntries(
    fields.map((field) => [
      field.name,
      field.default ?? (field.kind === "boolean" && field.required ? false : undefined),
    ]),
  );
