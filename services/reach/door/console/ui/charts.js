// Charts over time. A series is `{name, tone, value: point => number | null}`.

import { fill, h, svg } from "../lib/dom.js";
import { clock, day, moment } from "../lib/format.js";

// Marks are drawn one unit apart and 100 high, and stretched to fit.
const HEIGHT = 100;
const LINES = 4;
const TWO_DAYS_MS = 2 * 86_400_000;

export const legend = (series) =>
  h(
    "div.legend",
    series.map(({ name, tone }) => h("span", h(`i.dot.${tone}`), name)),
  );

export function barChart(label, points, series, format) {
  const totals = points.map((point) => series.reduce((sum, { value }) => sum + value(point), 0));
  const top = roundTop(Math.max(...totals, LINES));
  const bars = points.map((point, n) => {
    let y = HEIGHT;
    return series.map(({ tone, value }) => {
      const height = (value(point) / top) * HEIGHT;
      y -= height;
      return height > 0 && svg(`rect.${tone}`, { x: n + 0.14, y, width: 0.72, height });
    });
  });
  return frame(label, points, series, format, top, bars);
}

export function lineChart(label, points, series, format) {
  const top = roundTop(Math.max(...series.flatMap(({ value }) => points.map(value)), 1));
  const lines = series.map(({ tone, value }) => {
    const values = points.map(value);
    const y = (number) => HEIGHT - (number / top) * HEIGHT;
    // A gap stays a gap, and a point between two gaps becomes a dot.
    const step = (number, n) =>
      number == null
        ? ""
        : values[n - 1] == null
          ? `M${n + 0.5} ${y(number)}h.001`
          : `L${n + 0.5} ${y(number)}`;
    const alone = (number, n) =>
      values[n - 1] == null && values[n + 1] == null ? step(number, n) : "";
    return [
      svg(`path.line.${tone}`, { d: values.map(step).join("") }),
      svg(`path.line.alone.${tone}`, { d: values.map(alone).join("") }),
    ];
  });
  return frame(label, points, series, format, top, lines);
}

export const share = (part, tone) =>
  h(`span.share.${tone}`, h("i", { style: { width: `${part * 100}%` } }));

/** The least top at which every grid line has a round number. */
function roundTop(most) {
  const magnitude = 10 ** Math.floor(Math.log10(most / LINES));
  return [1, 2, 3, 4, 5, 6, 8, 10]
    .map((step) => step * magnitude * LINES)
    .find((top) => top >= most);
}

function frame(label, points, series, format, top, marks) {
  const levels = Array.from({ length: LINES + 1 }, (_, n) =>
    h("span", format((top * (LINES - n)) / LINES)),
  );
  const tick = new Date(points.at(-1).time) - new Date(points[0].time) > TWO_DAYS_MS ? day : clock;
  const ticks = [0.1, 0.3, 0.5, 0.7, 0.9].map((at) =>
    h("span", tick(points[Math.floor(at * points.length)].time)),
  );
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${points.length} ${HEIGHT}`, preserveAspectRatio: "none" },
    marks,
  );
  const plot = h(
    "div.plot",
    { tabindex: 0, role: "group", "aria-label": label, "data-key": label },
    drawing,
  );
  addCursor(plot, points, (point) => [
    h("strong", moment(point.time)),
    series.map(({ name, tone, value }) =>
      h("div", h(`i.dot.${tone}`), name, h("b", format(value(point)))),
    ),
  ]);
  return h("div.chart", h("div.levels", levels), plot, h("div.ticks", ticks));
}

/** Reads out the point under the pointer, or the one that the arrow keys have reached. */
function addCursor(plot, points, describe) {
  const tip = h("div.tip", { role: "status" });
  const cursor = h("div.cursor", { hidden: true }, tip);
  let at = points.length - 1;
  function moveTo(n) {
    at = Math.min(Math.max(n, 0), points.length - 1);
    cursor.hidden = false;
    cursor.style.left = `${((at + 0.5) / points.length) * 100}%`;
    cursor.classList.toggle("late", at > points.length / 2);
    fill(tip, describe(points[at]));
  }
  plot.onpointermove = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    moveTo(Math.floor(((clientX - left) / width) * points.length));
  };
  plot.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) moveTo(at + step);
  };
  plot.onpointerleave = plot.onblur = () => (cursor.hidden = true);
  plot.append(cursor);
}
