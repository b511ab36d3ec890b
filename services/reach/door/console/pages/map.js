// Agents against tools: who reaches what, and why not.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { amend, href } from "../lib/route.js";
import { searchBox } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { card, empty, facts, heading, pager } from "../ui/parts.js";
import { dot, state, toolLink, verdict, VERDICTS } from "../ui/status.js";

const TOOLS = 50;
const AGENTS = 16;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export function page(route) {
  const { query } = route;
  const detail = h("aside.card.detail", { "aria-live": "polite", "aria-label": "Why" });
  let chosen = null;

  function change(changes) {
    amend(route, changes);
    body.reload();
  }

  function render(grid) {
    fill(detail, empty("Choose a cell", "It shows the rule that decides, and where that is set."));
    if (!grid.agents.length || !grid.tools.length) {
      const isSearch = query.agents || query.tools;
      const advice = isSearch
        ? "Try another search."
        : "Agents and tools are stated in reach.yaml.";
      return card(null, null, empty(`No ${grid.agents.length ? "tools" : "agents"} found`, advice));
    }
    const pagers = h(
      "div.row",
      pager(
        "agents",
        { offset: query.agent_offset, limit: AGENTS, total: grid.total_agents },
        (agent_offset) => change({ agent_offset, offset: "" }),
      ),
      pager("tools", { offset: query.offset, limit: TOOLS, total: grid.total_tools }, (offset) =>
        change({ offset }),
      ),
    );
    return h("section.card", h("header", key(), pagers), matrix(grid));
  }

  function matrix({ agents, tools, cells }) {
    const buttons = tools.map((tool, row) =>
      agents.map((agent, column) => cell(agent, tool, cells[row][column])),
    );
    const all = buttons.flat();
    const current = all.find((button) => button.dataset.key === chosen);
    (current ?? all[0]).tabIndex = 0;
    current?.onfocus();
    function onkeydown(event) {
      const at = all.indexOf(event.target);
      const step = ARROWS[event.key];
      if (at < 0 || !step) return;
      event.preventDefault();
      buttons[Math.floor(at / agents.length) + step[0]]?.[(at % agents.length) + step[1]]?.focus();
    }
    const head = agents.map((agent) => h("th", { scope: "col", title: agent }, h("span", agent)));
    const rows = tools.map((tool, row) =>
      h(
        "tr",
        h("th", { scope: "row" }, dot(tool.state), toolLink(tool.name)),
        buttons[row].map((each) => h("td", each)),
      ),
    );
    const kind = agents.length > 7 ? "crowded" : "";
    return h(
      "div.scroll",
      h(
        `table.matrix.${kind}`,
        { onkeydown },
        h("thead", h("tr", h("td"), head)),
        h("tbody", rows),
      ),
    );
  }

  function cell(agent, tool, reach) {
    const isDown = reach && reach.verdict !== "deny" && tool.state === "unavailable";
    const kind = isDown ? "down" : (reach?.verdict ?? "none");
    const label = `${agent}, ${tool.name}: ${VERDICTS[kind]}`;
    const attributes = {
      tabindex: -1,
      "aria-label": label,
      title: label,
      "data-key": `${agent} ${tool.name}`,
    };
    const button = h(`button.cell.${kind}`, attributes, icon(kind));
    button.onfocus = button.onclick = () => {
      for (const other of body.querySelectorAll(".cell[tabindex='0']"))
        Object.assign(other, { tabIndex: -1, ariaCurrent: null });
      Object.assign(button, { tabIndex: 0, ariaCurrent: "true" });
      chosen = button.dataset.key;
      fill(detail, why(agent, tool, reach));
    };
    return button;
  }

  const load = () => get("reach/grid", { ...query, limit: TOOLS, agent_limit: AGENTS });
  const body = live(route.signal, load, render);
  const search = (name) =>
    searchBox(`Search ${name}`, query[name], (text) =>
      change({ [name]: text, offset: "", agent_offset: "" }),
    );
  return h(
    "div.stack",
    heading(
      "Reach map",
      "What each agent can reach right now, and why not.",
      search("tools"),
      search("agents"),
    ),
    h("div.map", body, detail),
  );
}

const key = () =>
  h(
    "div.legend",
    Object.entries(VERDICTS).map(([kind, text]) =>
      h("span", h(`i.cell.${kind}`, icon(kind)), text),
    ),
  );

const why = (agent, tool, reach) =>
  h(
    "div.stack",
    h("h2", h("span.name", agent), " → ", toolLink(tool.name)),
    h("div", verdict(reach?.verdict ?? "none")),
    h(
      "p",
      reach?.detail ?? "None of the agent's grants covers this tool, so it can't even see it.",
    ),
    facts({
      Rule: h("code", reach?.rule ?? "agent.tools"),
      "Set in": reach && h("code", reach.origin),
      Effect: tool.effect,
      Health: [state(tool.state), h("small", tool.reason)],
    }),
    h("a.button", { href: href("tools", tool.name, { tab: "try", agent }) }, "Check a call"),
  );
