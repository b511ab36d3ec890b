// The admin API, and the key with which it is asked.

const STORED = "reach-key";
const READ_TIMEOUT_MS = 20_000;

export const session = {
  me: null,
  onEnd: null,
  get key() {
    return sessionStorage.getItem(STORED);
  },
  set key(key) {
    if (key) sessionStorage.setItem(STORED, key);
    else sessionStorage.removeItem(STORED);
  },
  end(why) {
    this.key = this.me = null;
    this.onEnd(why);
  },
};

/** Whether the operator has any of these rights. */
export const can = (...rights) => rights.some((right) => session.me?.can.includes(right));
export const canChangeRules = () => can("admin") && !session.me.tenant;

// A long integer must be shown, and sent, with its own digits.
const exactly = (_, value, context) =>
  Math.abs(value) > Number.MAX_SAFE_INTEGER && context?.source && typeof value === "number"
    ? JSON.rawJSON(context.source)
    : value;

export const parseJson = (text) => JSON.parse(text, /\d{16}/.test(text) ? exactly : undefined);

export const queryOf = (fields) =>
  String(
    new URLSearchParams(
      Object.entries(fields).filter(([, value]) => value != null && value !== ""),
    ),
  );

/** Throws an error that has the gateway's `result`, if it gave one. */
export async function send(method, path, body) {
  if (/[^ -~]/.test(session.key)) throw new Error("This is not an operator's key.");
  let response, answer;
  try {
    response = await fetch(`v1/admin/${path}`, {
      method,
      headers: { Authorization: `Bearer ${session.key}` },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
    });
    answer = parseJson(await response.text());
  } catch {
    const doubt = method === "GET" ? "" : " Check whether this took effect before you repeat it.";
    throw new Error(`The gateway does not answer.${doubt}`);
  }
  if (response.ok) return answer;
  if (response.status === 401 && session.me)
    session.end("Your key no longer works. Sign in again.");
  throw Object.assign(new Error(answer.error_msg ?? `The gateway answered ${response.status}.`), {
    result: answer,
  });
}

export const get = (path, query = {}) => send("GET", `${path}?${queryOf(query)}`);
