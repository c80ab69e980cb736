// All that is on screen follows from the URL's query, and is fetched from the HTTP API.
import { h } from "./dom.js";

export const place = () => Object.fromEntries(new URLSearchParams(location.search));

const query = (given) => new URLSearchParams(Object.entries(given).filter(([, value]) => value != null && value !== ""));

export const href = (changes) => `?${query({ ...place(), ...changes })}`;

export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href(changes));
  dispatchEvent(new Event("moved"));
}

export function link(changes, attributes, ...children) {
  const follow = (event) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return h("a", { href: href(changes), onclick: follow, ...attributes }, children);
}

export function here() {
  const { scope, branch, store } = place();
  return { scope, branch, store };
}

async function send(path, parameters, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`/v1/${path}?${query(parameters)}`, { ...options, headers });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ message: `The server answered ${response.status}.` }));
  throw Object.assign(new Error(problem.message), problem, { status: response.status });
}

export const get = async (path, parameters = {}) => (await send(path, parameters)).json();

export const read = (path, parameters = {}) => get(path, { ...here(), ...parameters });

export async function post(path, body) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await send(path, here(), options)).json();
}

/** Calls `heard` whenever there are commits after `after`, until the stream ends. */
export async function listen(after, signal, opened, heard) {
  const response = await send("changes", { ...here(), after: `#${after}` }, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  opened();
  for (let tail = ""; ;) {
    const { value, done } = await reader.read();
    if (done) return;
    if ((tail + value).includes("\nevent: commit")) heard();
    tail = value.slice(-13);
  }
}
