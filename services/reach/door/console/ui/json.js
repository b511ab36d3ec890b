// A value as JSON: every digit and every character, so that a string can't pass for structure.

import { h } from "../lib/dom.js";

const TOKEN = /("(?:[^"\\]|\\.)*")(:)?|-?\d[\d.e+-]*|true|false|null/g;
const LONGEST_COLOURED = 20_000;

export function json(value) {
  const text = JSON.stringify(value ?? null, null, 2);
  if (text.length > LONGEST_COLOURED) return h("pre.json", text);
  const parts = [];
  let done = 0;
  for (const { 0: token, 1: string, 2: colon, index } of text.matchAll(TOKEN)) {
    parts.push(
      text.slice(done, index),
      h(`span.${colon ? "key" : string ? "string" : "literal"}`, token),
    );
    done = index + token.length;
  }
  return h("pre.json", parts, text.slice(done));
}
