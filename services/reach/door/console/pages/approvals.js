// The calls that wait for this operator.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { amend } from "../lib/route.js";
import { card, empty, heading, pager } from "../ui/parts.js";
import { when } from "../ui/time.js";
import { approval } from "./approval.js";

const LIMIT = 20;

// The list changes by itself. The call that is open never does, so a click can't hit another.
export function page(route) {
  const { query } = route;
  const detail = h("div", { tabindex: -1 });
  let waiting = [];

  function open(id) {
    amend(route, { call: id });
    fill(detail, approval(id, route.signal, decided));
    for (const item of list.querySelectorAll(".inbox button"))
      item.ariaCurrent = item.dataset.key === id || null;
  }

  function choose(id) {
    open(id);
    detail.focus();
  }

  async function decided() {
    dispatchEvent(new Event("reach:decided"));
    await list.reload();
    const next = waiting.find((call) => call.approval_id !== query.call);
    return next && (() => choose(next.approval_id));
  }

  const item = ({ approval_id: id, tool, agent, tenant_id, reason, requested_at }) =>
    h(
      "li",
      h(
        "button",
        { "data-key": id, "aria-current": id === query.call && "true", onclick: () => choose(id) },
        h("span.row.apart", h("span.name", tool), h("small", when(requested_at))),
        h("span.clip", agent, tenant_id && ` for ${tenant_id}`),
        h("small.clip", reason?.slice(0, 200)),
      ),
    );

  function render({ approvals, total }) {
    waiting = approvals;
    if (!query.call && approvals.length) open(approvals[0].approval_id);
    if (!approvals.some((call) => call.approval_id === query.call)) detail.firstChild?.recheck();
    function go(offset) {
      amend(route, { offset });
      list.reload();
    }
    const pages = pager("calls", { offset: query.offset, limit: LIMIT, total }, go);
    if (!total)
      return card(
        null,
        null,
        empty("Nothing is waiting", "A call that needs your decision will appear here."),
      );
    return h(
      "section.card",
      pages && h("header", pages),
      h("ul.inbox.scroll", approvals.map(item)),
    );
  }

  const list = live(
    route.signal,
    () => get("approvals", { offset: query.offset, limit: LIMIT }),
    render,
    2,
  );
  if (query.call) open(query.call);
  return h(
    "div.stack",
    heading("Approvals", "Calls that will not run until a person says so, oldest first."),
    h("div.split", list, detail),
  );
}
