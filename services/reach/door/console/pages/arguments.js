// Inputs for a tool's arguments: one for each property of its schema, or JSON text.

import { parseJson } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { field, segments, select, textInput } from "../ui/forms.js";

/** An element whose `read()` gives the arguments. The guard repairs and checks them. */
export function argumentInputs({ properties = {}, required = [] }) {
  const inputs = Object.entries(properties).map(([name, schema]) => ({
    name,
    schema,
    input: inputFor(schema),
  }));
  const fields = inputs.map(({ name, schema, input }) =>
    field(
      [
        h("span.name", name),
        h(
          "small",
          [schema.format ?? schema.type, required.includes(name) && "required"]
            .flat()
            .filter(Boolean)
            .join(", "),
        ),
      ],
      input,
      schema.description,
    ),
  );
  const area = h("textarea", { rows: 8, spellcheck: "false", "aria-label": "Arguments as JSON" });
  const place = h("div.stack");
  const typed = () =>
    Object.fromEntries(
      inputs
        .filter(({ input }) => input.value)
        .map(({ name, schema, input }) => [name, valueOf(input, schema)]),
    );

  function show(way) {
    if (way === "json" && !area.isConnected) area.value = JSON.stringify(typed(), null, 2);
    fill(place, way === "json" ? area : fields);
  }

  show(inputs.length ? "fields" : "json");
  const ways =
    inputs.length > 0 &&
    segments(
      "Enter arguments as",
      [
        ["fields", "Fields"],
        ["json", "JSON"],
      ],
      "fields",
      show,
    );
  const element = h("div.stack", h("div.row.apart", h("h3", "Arguments"), ways), place);
  element.read = () => (area.isConnected ? area.value : typed());
  return element;
}

function inputFor(schema) {
  const choices = schema.enum ?? (schema.type === "boolean" && [true, false]);
  if (!choices) return textInput({ placeholder: JSON.stringify(schema.default) });
  const options = choices.map((choice) => [
    JSON.stringify(choice),
    typeof choice === "string" ? choice : JSON.stringify(choice),
  ]);
  return select([["", ""], ...options], "");
}

function valueOf(input, schema) {
  const types = [schema, ...(schema.anyOf ?? [])].flatMap((each) => each.type);
  if (input.matches("input") && types.includes("string")) return input.value;
  try {
    return parseJson(input.value);
  } catch {
    return input.value;
  }
}
