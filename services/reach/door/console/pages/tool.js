// One tool: its state at the top, and below it health, rules or a form to try it.

import { canChangeRules, get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { amend, href } from "../lib/route.js";
import { actionForm, segments } from "../ui/forms.js";
import { heading, labelled } from "../ui/parts.js";
import { badge, state } from "../ui/status.js";
import { changeNotice } from "./tool_change.js";
import { healthTab } from "./tool_health.js";
import { rulesTab } from "./tool_rules.js";
import { tryTab } from "./tool_try.js";

const TABS = new Map([
  ["health", healthTab],
  ["rules", rulesTab],
  ["try", tryTab],
]);
const LABELS = [
  ["health", "Health"],
  ["rules", "Rules"],
  ["try", "Try a call"],
];

export async function page(route) {
  const load = () => Promise.all([get(`tools/${route.id}`), get(`health/${route.id}`)]);
  const panel = h("div");
  let stay = new AbortController();
  let tab = TABS.has(route.query.tab) ? route.query.tab : "health";

  function open(name) {
    stay.abort();
    stay = new AbortController();
    tab = name;
    fill(
      panel,
      TABS.get(name)(
        { ...route, signal: AbortSignal.any([route.signal, stay.signal]) },
        top.reload,
      ),
    );
  }

  function maintenanceSwitch(tool) {
    const isOn = tool.rules.state === "maintenance";
    async function flip() {
      // Clearing the rule leaves the files in charge again, unless it is they that say so.
      const available = tool.overrides.state ? null : "available";
      await send("PATCH", `tools/${tool.name}`, { state: isOn ? available : "maintenance" });
      await top.reload();
      if (tab !== "try") open(tab);
    }
    return actionForm(
      flip,
      h("button", { "data-key": "maintenance" }, isOn ? "End maintenance" : "Start maintenance"),
    );
  }

  const top = live(route.signal, load, ([tool, health]) => [
    heading(
      [h("a.muted", { href: href("tools") }, "Tools"), h("span.muted", " / "), tool.name],
      tool.description,
      canChangeRules() && maintenanceSwitch(tool),
    ),
    labelled(
      {
        Version: tool.version,
        Connector: tool.connector,
        Pool: tool.pool,
        Owner: tool.owner,
        Tags: tool.tags.join(", "),
      },
      state(health.state),
      badge(tool.effect),
      !tool.rules.enabled && badge("switched off"),
    ),
    tool.held && changeNotice(tool, route.signal, top.reload),
  ]);
  // For a tool that does not exist, this gives one error instead of one for each part.
  await get(`health/${route.id}`);
  open(tab);
  function choose(name) {
    amend(route, { tab: name });
    open(name);
  }
  return h("div.stack", top, h("div.tabs", segments("View", LABELS, tab, choose)), panel);
}
