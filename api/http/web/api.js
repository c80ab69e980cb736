// Requests to the HTTP API. Each names its own scope and branch: nothing here looks at the URL.

const PATIENCE_MS = 120_000;
const RESEND_AFTER_MS = [500, 1500, 3000];
// A `same_as` inside these is a user's own data, and points nowhere.
const USERS_JSON = new Set(["source", "object", "metadata", "basis"]);

export const query = (given) => new URLSearchParams(Object.entries(given).filter(([, value]) => value != null && value !== ""));

export const sleep = (ms) => new Promise((wake) => { setTimeout(wake, ms); });

/** A JavaScript number would round a long integer, so that is kept as it was written. */
function exactly(_, value, context) {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  return context ? JSON.rawJSON(context.source) : `about ${value}`;
}

/** A large reply gives a repeated value once, and `same_as` points to it from the other places. */
function withRepeats(node, root = node) {
  if (node === null || typeof node !== "object") return node;
  for (const [name, child] of Object.entries(node)) if (!USERS_JSON.has(name)) withRepeats(child, root);
  for (const [name, pointer] of Object.entries(node.same_as ?? {})) {
    if (typeof pointer !== "string" || node[name] !== null) continue;
    node[name] = pointer.split("/").slice(1).reduce((at, key) => at[key.replaceAll("~1", "/").replaceAll("~0", "~")], root);
  }
  return node;
}

/** An error is `transient` if the same request may yet succeed, or may have succeeded unseen. */
async function send(path, parameters, { headers, signal, ...options }) {
  const token = sessionStorage.getItem("token");
  let response, text;
  try {
    response = await fetch(`/v1/${path}?${query(parameters)}`, {
      ...options,
      headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean)),
    });
    text = await response.text();
  } catch {
    throw Object.assign(new Error("The server did not answer."), { transient: true });
  }
  const { ok, status } = response, json = response.headers.get("Content-Type")?.includes("json");
  const body = json ? withRepeats(JSON.parse(text, exactly)) : { message: `The server answered ${status}.` };
  if (ok && json) return body;
  const error = Object.assign(new Error(body.message), body, { status, transient: status >= 500 || status === 429 });
  if (status === 401 && token === sessionStorage.getItem("token")) dispatchEvent(new CustomEvent("refused", { detail: token && error }));
  throw error;
}

export const get = (path, parameters, signal) => send(path, parameters, { signal });

export const post = (path, parameters, body, headers = {}) => send(path, parameters, {
  method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" },
});

/** Returns a function that makes this write. However often it is called, it is stored at most once. */
export function write(path, parameters, body) {
  const key = `web-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  return async function attempt(pauses = RESEND_AFTER_MS) {
    try {
      return await post(path, parameters, body, { "Idempotency-Key": key });
    } catch (error) {
      if (!error.transient) throw error;
      if (!pauses.length) throw Object.assign(error, { message: `${error.message} This may or may not have been stored. Sending it again is safe.` });
      await sleep(pauses[0]);
      return attempt(pauses.slice(1));
    }
  };
}
