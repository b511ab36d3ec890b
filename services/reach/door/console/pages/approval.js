// One waiting call, shown whole, and the decision on it.

import { get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { hasHidden, mixesAlphabets } from "../lib/text.js";
import { actionForm, field } from "../ui/forms.js";
import { json } from "../ui/json.js";
import { card, facts, notice } from "../ui/parts.js";
import { badge, toolLink, traceLink } from "../ui/status.js";
import { when } from "../ui/time.js";

const HIDDEN = "This call holds invisible or direction-changing characters, shown as their codes.";
const MIXED = "A word in this call mixes Latin letters with Cyrillic or Greek ones.";
const NOTE = "It is recorded. With a rejection, the agent is told it too.";

/**
 * An element whose `recheck()` finds out whether someone else has decided meanwhile.
 * `decided()` resolves to a function that opens the next call, if there is one.
 */
export function approval(id, signal, decided) {
  const path = `approvals/${encodeURIComponent(id)}`;
  const note = h("textarea", { rows: 2, maxlength: 2000 });
  const buttons = h(
    "div.row",
    h("button.danger", { value: "no" }, "Reject"),
    h("button.primary", { value: "yes" }, "Approve"),
  );
  const form = actionForm(decide, field("Note", note, NOTE), buttons);
  const decision = h("div.decision", form);

  async function decide(button) {
    const approve = button.value === "yes";
    const { error_msg } = await send("POST", path, { approve, note: note.value.trim() || null });
    if (!approve) await conclude("plain", "Rejected. The call will not run.");
    else if (error_msg) await conclude("bad", error_msg);
    else await conclude("good", "Approved. The call is on its way.");
    decision.querySelector("button")?.focus();
  }

  async function conclude(tone, text) {
    const onclick = await decided();
    fill(decision, notice(tone, text, onclick && h("button", { onclick }, "Next call")));
  }

  const render = (call) =>
    card(
      toolLink(call.tool),
      badge(call.effect),
      h("div.padded.stack", description(call)),
      decision,
    );
  const element = live(signal, () => get(path), render, 0);
  const isUndecided = () => form.isConnected && !form.ariaBusy;
  element.recheck = () =>
    isUndecided() &&
    get(path).catch(({ result, message }) => {
      if (result?.code === "conflict" && isUndecided()) conclude("warn", message);
    });
  return element;
}

function description(call) {
  const text = JSON.stringify([call.args, call.user_id, call.tenant_id]);
  const values = text.replace(/\\./g, " ");
  return [
    h("p.question", call.prompt),
    hasHidden(text) && notice("warn", HIDDEN),
    mixesAlphabets(values) && notice("warn", MIXED),
    facts({
      Agent: call.agent,
      "Tried by operator": call.tried_by,
      User: call.user_id,
      Tenant: call.tenant_id,
      Asked: when(call.requested_at),
      Expires: when(call.expires_at),
      Version: call.version,
      Trace: traceLink(call.trace_id),
    }),
    call.reason && [
      h("h3", "The agent's reason, in its own words"),
      h("blockquote.scroll", call.reason),
    ],
    h("h3", "The arguments that you approve"),
    json(call.args),
  ];
}
