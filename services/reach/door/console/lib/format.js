// Numbers and times as people read them. What is missing shows as a dash.

const known = (format) => (value) => (value == null ? "–" : format(value));
const numbers = (options) => known(new Intl.NumberFormat("en", options).format);
const moments = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return known((time) => format(new Date(time)));
};

export const count = numbers({});
export const compact = numbers({ notation: "compact", maximumFractionDigits: 1 });
export const percent = numbers({
  style: "percent",
  maximumFractionDigits: 1,
  roundingMode: "floor",
});
export const decimal = numbers({
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
export const clock = moments({ timeStyle: "short" });
export const day = moments({ month: "short", day: "numeric" });
export const moment = moments({ dateStyle: "medium", timeStyle: "medium" });

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sentence = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

export const duration = known((ms) => {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${decimal(ms / size)} ${unit}`;
});

export function relative(time) {
  const ms = new Date(time) - Date.now();
  const [unit, size] = UNITS.find(([, size]) => Math.abs(ms) >= size) ?? [];
  if (!unit) return "now";
  const amount = `${Math.floor(Math.abs(ms) / size)} ${unit}`;
  return ms > 0 ? `in ${amount}` : `${amount} ago`;
}

export const money = (costs) =>
  Object.entries(costs)
    .map(([currency, amount]) => `${decimal(amount)} ${currency}`.trim())
    .join(" + ") || "–";
