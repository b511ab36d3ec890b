// A time that says how far off it is, and keeps saying so.

import { h } from "../lib/dom.js";
import { moment, relative } from "../lib/format.js";

export const when = (time) =>
  time ? h("time", { datetime: time, title: moment(time) }, relative(time)) : "–";

export function refreshTimes() {
  for (const time of document.querySelectorAll("time")) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}
