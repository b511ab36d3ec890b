// Every tool, the least healthy first.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, percent, sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { amend } from "../lib/route.js";
import { share } from "../ui/charts.js";
import { searchBox, segments } from "../ui/forms.js";
import { card, empty, heading, pager, table } from "../ui/parts.js";
import { badge, state, toneOf, toolLink } from "../ui/status.js";

const LIMIT = 50;
const STATES = ["available", "degraded", "unavailable", "maintenance"];

const COLUMNS = [
  ["Tool", (tool) => [toolLink(tool.name), h("small.clip", tool.description)], "wide"],
  ["State", (tool) => h("span", { title: tool.reason }, state(tool.state))],
  [
    "Health",
    (tool) => h("span.row.tight", share(tool.health, toneOf(tool.state)), percent(tool.health)),
    "optional",
  ],
  ["Effect", (tool) => badge(tool.effect), "optional"],
  ["Rules", rules, "optional"],
  ["Connector", (tool) => tool.connector ?? "–", "optional"],
];

function rules({ enabled, approval, runtime_rules }) {
  const marks = [
    !enabled && "switched off",
    approval && (approval === true ? "approval" : "approval at times"),
    runtime_rules.length && "runtime rules",
  ];
  return h(
    "span.row.tight",
    marks.filter(Boolean).map((mark) => badge(mark)),
  );
}

export function page(route) {
  const { query } = route;
  function change(changes) {
    amend(route, { offset: "", ...changes });
    body.reload();
  }
  function render({ tools, total, states }) {
    const all = Object.values(states).reduce((sum, number) => sum + number, 0);
    const option = (value, label, number) => [value, [label, h("small", count(number))]];
    const options = [
      option("", "All", all),
      ...STATES.map((name) => option(name, sentence(name), states[name] ?? 0)),
    ];
    const advice =
      query.search || query.state
        ? "Try another search or state."
        : "Add one under tools: in reach.yaml.";
    return [
      h(
        "div.row.apart",
        segments("State", options, query.state ?? "", (state) => change({ state })),
        pager("tools", { offset: query.offset, limit: LIMIT, total }, (offset) =>
          change({ offset }),
        ),
      ),
      card(null, null, tools.length ? table(COLUMNS, tools) : empty("No tools found", advice)),
    ];
  }
  const body = live(route.signal, () => get("inventory", { ...query, limit: LIMIT }), render);
  const search = searchBox("Search tools", query.search, (search) => change({ search }));
  return h(
    "div.stack",
    heading("Tools", "What agents can call, the least healthy first.", search),
    body,
  );
}
