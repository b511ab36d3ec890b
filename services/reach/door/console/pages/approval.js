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

/** `decided()` resolves to a function that opens the next call, if there is one. */
export function approval(id, signal, decided) {
  const path = `approvals/${encodeURIComponent(id)}`;

  function render(call) {
    const note = h("textarea", { rows: 2, maxlength: 2000 });
    const decision = h("div.decision");
    async function decide(button) {
      const approve = button.value === "yes";
      let told;
      try {
        const { error_msg } = await send("POST", path, {
          approve,
          note: note.value.trim() || null,
        });
        if (!approve) told = ["plain", "Rejected. The call will not run."];
        else told = error_msg ? ["bad", error_msg] : ["good", "Approved. The call is on its way."];
      } catch (error) {
        if (error.result?.code !== "conflict") throw error;
        told = ["warn", error.message];
      }
      const onclick = await decided();
      fill(decision, notice(...told, onclick && h("button", { onclick }, "Next call")));
      decision.querySelector("button")?.focus();
    }
    const buttons = h(
      "div.row",
      h("button.danger", { value: "no" }, "Reject"),
      h("button.primary", { value: "yes" }, "Approve"),
    );
    fill(
      decision,
      actionForm(
        decide,
        field("Note", note, "It is recorded. With a rejection, the agent is told it too."),
        buttons,
      ),
    );
    return card(
      toolLink(call.tool),
      badge(call.effect),
      h("div.padded.stack", description(call)),
      decision,
    );
  }

  return live(signal, () => get(path), render, 0);
}

function description(call) {
  const text = JSON.stringify([call.args, call.user_id, call.tenant_id]);
  const values = text.replace(/\\./g, " ");
  return [
    h("p.question", call.prompt),
    hasHidden(text) &&
      notice(
        "warn",
        "This call holds characters that are invisible or change the direction of text. Each is written out as its code.",
      ),
    mixesAlphabets(values) &&
      notice(
        "warn",
        "A word in this call mixes Latin letters with Cyrillic or Greek ones, which can look the same.",
      ),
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
