// A tool's rules as they stand, each with where it was set, and changing them at run time.

import { canChangeRules, get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { actionForm } from "../ui/forms.js";
import { card } from "../ui/parts.js";
import { badge } from "../ui/status.js";
import { when } from "../ui/time.js";
import { asJson, GROUPS } from "./rule_fields.js";

const DESCRIBED = Object.assign({}, ...Object.values(GROUPS));

export function rulesTab(route, changed) {
  async function change(name, value) {
    await send("PATCH", `tools/${route.id}`, { [name]: value });
    await Promise.all([body.reload(), changed()]);
    body.querySelector(`[data-key="${name}"]`)?.focus();
  }
  function render(tool) {
    const others = Object.keys(tool.rules).filter((name) => !(name in DESCRIBED));
    const groups = [
      ...Object.entries(GROUPS).map(([title, rules]) => [title, Object.keys(rules)]),
      ["Other", others],
    ];
    return groups.map(([title, names]) =>
      card(
        title,
        null,
        h(
          "ul.rules",
          names.map((name) => rule(tool, name, change)),
        ),
      ),
    );
  }
  const body = live(route.signal, () => get(`tools/${route.id}`), render, 0);
  const about = canChangeRules()
    ? "A change holds at once, for every agent, until it is cleared or that field is edited in a file."
    : "Changing a rule needs the right admin, over all tenants.";
  return h("div.stack", h("p.muted", about), body);
}

function rule(tool, name, change) {
  const [kind, hint] = DESCRIBED[name] ?? [asJson];
  const override = tool.overrides[name];
  const setting = h("div.setting");

  function show() {
    const source = override
      ? [badge("depends", "runtime"), ` by ${override.operator}, `, when(override.time)]
      : (tool.origins[name] ?? "");
    const edit =
      canChangeRules() &&
      h("button.quiet", { "aria-label": `Edit ${name}`, "data-key": name, onclick: begin }, "Edit");
    fill(setting, shown(tool.rules[name]), h("small", source), edit);
  }

  function cancel() {
    show();
    setting.querySelector("button").focus();
  }

  function begin() {
    const input = kind.input(tool.rules[name]);
    input.ariaLabel = name;
    function save(button) {
      const typed = input.value.trim();
      return change(
        name,
        button?.value === "clear" || !(typed || kind.canBeEmpty) ? null : kind.read(typed),
      );
    }
    const buttons = h(
      "div.row",
      h("button.primary", "Save"),
      h("button", { type: "button", onclick: cancel }, "Cancel"),
      override && h("button", { value: "clear" }, "Clear the runtime rule"),
    );
    const form = actionForm(save, input, buttons);
    form.onkeydown = ({ key }) => (key === "Escape" ? cancel() : undefined);
    fill(setting, form);
    input.focus();
  }

  show();
  return h("li", h("div", h("span.name", name), h("small", hint)), setting);
}

function shown(value) {
  if (value == null || ["[]", "{}"].includes(JSON.stringify(value)))
    return h("span.muted", "not set");
  if (Array.isArray(value)) return h("code", value.join(", "));
  // The settings of a nested rule that say nothing would bury those that do.
  const stated = (_, inner) => (inner === null || inner.length === 0 ? undefined : inner);
  return h("code", typeof value === "string" ? value : JSON.stringify(value, stated));
}
