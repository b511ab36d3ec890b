// A pinned tool whose server now describes it differently, and accepting that.

import { canChangeRules, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { actionForm } from "../ui/forms.js";
import { json } from "../ui/json.js";
import { notice } from "../ui/parts.js";

export function changeNotice(tool, signal, changed) {
  function render({ servers }) {
    const change = servers.flatMap((server) => server.held).find((held) => held.tool === tool.name);
    async function accept() {
      await send("POST", `tools/${tool.name}/accept?change_id=${change.change_id}`);
      await changed();
    }
    return (
      change &&
      actionForm(accept, json(change.changes), h("div", h("button", "Accept this change")))
    );
  }
  return [
    notice("warn", tool.held),
    canChangeRules() && live(signal, () => get("servers"), render, 0),
  ];
}
