// Shows one waiting call to the person who must decide it, once they have signed in.

import { beginSignIn, finishSignIn } from "./oidc.js";

const FACTS = {
  tool: "Tool",
  agent: "Agent",
  user_id: "User",
  tenant_id: "Tenant",
  reason: "The agent's reason",
  expires_at: "Expires",
};

const $ = (id) => document.getElementById(id);
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const approvalId = () => location.pathname.split("/").at(-1);
const isForUser = location.pathname.split("/").at(-2) === "confirm";

// A number must be shown with the digits that will be sent.
const exactly = (_, value, context) =>
  typeof value === "number" && context ? JSON.rawJSON(context.source) : value;

const reporting = (action) => async (event) => {
  event?.preventDefault();
  $("outcome").textContent = "";
  try {
    await action();
  } catch (error) {
    $("outcome").textContent = error.message;
  }
};

async function request(secret, choice) {
  const route = isForUser ? "confirmations" : "admin/approvals";
  const response = await fetch(`../v1/${route}/${approvalId()}`, {
    method: choice ? "POST" : "GET",
    headers: { Authorization: `Bearer ${secret}` },
    body: choice && JSON.stringify(choice),
  });
  const answer = JSON.parse(await response.text(), exactly);
  if (!response.ok) throw new Error(answer.error_msg);
  return answer;
}

async function show(secret) {
  const call = await request(secret);
  call.expires_at = new Date(call.expires_at).toLocaleString();
  $("prompt").textContent = call.prompt;
  $("args").textContent = JSON.stringify(call.args, null, 2);
  for (const [field, label] of Object.entries(FACTS)) {
    if (call[field]) $("facts").append(element("dt", label), element("dd", call[field]));
  }
  const decide = (approve) =>
    reporting(async () => {
      const decided = await request(secret, { approve });
      const done = approve ? "Allowed. You can go back to the conversation." : "Declined.";
      $("outcome").textContent = (approve && decided.error_msg) || done;
      $("call").hidden = true;
    });
  $("approve").onclick = decide(true);
  $("reject").onclick = decide(false);
  $("sign-in").hidden = true;
  $("call").hidden = false;
}

async function start() {
  $("secret-name").textContent = isForUser ? "Your access token" : "Your operator key";
  $("sign-in").onsubmit = reporting(() => show($("secret").value.trim()));
  $("sign-in").hidden = false;
  if (!isForUser) return;
  for (const issuer of await (await fetch("../decide/issuers")).json()) {
    const button = element("button", `Sign in with ${issuer.name}`);
    button.type = "button";
    button.onclick = reporting(() => beginSignIn(issuer, approvalId()));
    $("issuers").append(button);
  }
  if (approvalId() === "callback") await show(await finishSignIn());
}

reporting(start)();
