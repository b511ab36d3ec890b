// The form that takes an operator's key.

import { session } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { actionForm, field } from "./ui/forms.js";
import { brand, notice } from "./ui/parts.js";

export function signIn(enter, why) {
  const key = h("input", { type: "password", required: true });
  key.autocomplete = "current-password";

  async function submit() {
    // As it is copied from .env, it may come with the variable's name and quotes.
    session.key = key.value
      .trim()
      .replace(/^(export )?[A-Z_0-9]+_KEY=/, "")
      .replace(/^(["'])(.*)\1$/, "$2");
    try {
      await enter();
    } catch (error) {
      session.key = null;
      throw error;
    }
  }

  const form = actionForm(submit, field("Operator key", key), h("button.primary", "Sign in"));
  if (why) form.say(notice("warn", why));
  return h(
    "main.sign-in",
    brand(),
    h("div.card", h("h1", "Sign in to the console"), form),
    h(
      "p.muted",
      ["A new project has this key in ", h("code", ".env"), " as ", h("code", "ADMIN_KEY"), ". "],
      "It stays in this tab, until you sign out or close it.",
    ),
  );
}
