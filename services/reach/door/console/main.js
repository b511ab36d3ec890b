// Shows the sign-in form, or the console of whoever is signed in.

import { get, session } from "./lib/api.js";
import { applyTheme } from "./lib/theme.js";
import { shell } from "./shell.js";
import { signIn } from "./sign_in.js";

let visit = new AbortController();

function show(view) {
  visit.abort();
  visit = new AbortController();
  document.body.replaceChildren(view(visit.signal));
  document.querySelector(".sign-in input")?.focus();
}

async function enter() {
  session.me = await get("me");
  show(shell);
}

function leave(why) {
  document.title = "Sign in · Agent-Reach";
  show(() => signIn(enter, why));
}

applyTheme();
session.onEnd = leave;
if (session.key) enter().catch((error) => leave(error.message));
else leave();
