// All that the record holds of one call.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, money, sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { json } from "../ui/json.js";
import { card, facts, labelled, notice, table } from "../ui/parts.js";
import { badge, toneOf, toolLink } from "../ui/status.js";

const ATTEMPTS = [
  ["Attempt at", (attempt) => h("span.name", attempt.tool)],
  ["Outcome", (attempt) => badge(attempt.code)],
  ["Took", (attempt) => duration(attempt.ms), "number"],
  ["Why", (attempt) => [attempt.status && `HTTP ${attempt.status} `, attempt.reason], "prose"],
];

export function callRecord(route, step) {
  const filters = { trace_id: route.id, call_id: step.call_id, agent: step.agent, order: "newest" };
  function render({ events }) {
    // A refused call leaves its id free, so one id may have several final events.
    const event =
      events.find(
        (each) => each.final && each.code === step.status && each.ms === step.latency_ms,
      ) ?? events[0];
    const title = event.version ? toolLink(event.tool) : h("span.name", event.tool);
    return card(
      title,
      badge(step.status),
      h("div.padded.stack", record(event, step)),
      event.attempts && table(ATTEMPTS, event.attempts),
      h("details", h("summary", "The whole event"), json(event)),
    );
  }
  return live(route.signal, () => get("audit", filters), render, 0);
}

function record(event, step) {
  const { approval } = event;
  const part = (title, value) =>
    value && h("div.stack.tight", h("h3", title), h("div.scroll.short", json(value)));
  const shrunk =
    event.tokens_before > event.tokens_after ? ` of ${count(event.tokens_before)}` : "";
  return [
    event.error_msg && notice(toneOf(step.status), event.error_msg),
    event.reason && h("blockquote.scroll", event.reason),
    facts({
      Agent: event.agent,
      Operator: event.operator,
      User: event.user_id,
      Tenant: event.tenant_id,
      Via: event.via,
      Rule: event.rule,
      [approval?.approved ? "Approved by" : "Rejected by"]: approval?.decided_by,
      Note: approval?.note,
      Version: event.version,
      Tokens: event.tokens_after && count(event.tokens_after) + shrunk,
      Cost: event.cost && money({ [event.currency ?? ""]: event.cost }),
      Cached: event.cached && "yes",
      "Stood in for": event.fallback_from,
    }),
    labelled({
      Call: event.call_id,
      ...Object.fromEntries(step.stages.map(({ name, ms }) => [sentence(name), duration(ms)])),
    }),
    h("div.columns.top", part("Arguments", event.args), part("Arguments as sent", event.sent_args)),
  ];
}
