// What the page has fetched. Drawing never waits: it asks for a resource, uses what there is so far,
// and is done again when more arrives. Whatever a drawing no longer asks for is forgotten.
import { sleep } from "./api.js";

const STILL_MS = 800, LONGEST_HOLD_MS = 4000;
const kept = new Map(), asked = new Set();
let polls = 0, pressed = false, movedAt = -Infinity;

export const redraw = () => dispatchEvent(new Event("redraw"));

/** State that lasts for as long as each drawing asks for it. */
export function local(name, make) {
  const key = JSON.stringify(name);
  if (!kept.has(key)) kept.set(key, make());
  asked.add(key);
  return kept.get(key);
}

export function forgetUnasked() {
  for (const [key, value] of kept) {
    if (asked.has(key)) continue;
    value.request?.abort();
    kept.delete(key);
  }
  asked.clear();
}

/**
 * The answer of `load(signal)`, as `{ data, error, stale }`.
 *
 * A new `question` cancels the request under way, and the last answer is `stale` until the next.
 * A new `version` of the same question never cancels one: it is loaded afterwards, so a slow link
 * falls behind but always draws. With `every`, each so many polls is a new version.
 */
export function resource(name, { question, version, every }, load) {
  const slot = local(name, () => ({}));
  Object.assign(slot, { load, every });
  if (slot.question !== JSON.stringify([question])) {
    slot.request?.abort();
    Object.assign(slot, { question: JSON.stringify([question]), request: null, error: null, stale: true, due: true });
  }
  if (slot.version !== JSON.stringify(version)) Object.assign(slot, { version: JSON.stringify(version), due: true });
  fetchIfDue(slot);
  return slot;
}

async function fetchIfDue(slot) {
  if (slot.request || !slot.due) return;
  const request = new AbortController();
  Object.assign(slot, { request, due: false });
  const { data, error = null } = await slot.load(request.signal).then((found) => ({ data: found }), (failed) => ({ error: failed }));
  if (!slot.stale) await pointerAtRest();
  if (request.signal.aborted) return;
  const same = !slot.stale && error?.message === slot.error?.message && JSON.stringify(data) === JSON.stringify(slot.data);
  if (!same && (slot.stale || !error?.transient)) slot.data = data;
  Object.assign(slot, { error, stale: false, request: null });
  if (!same) redraw();
  if (!request.signal.aborted && [...kept.values()].includes(slot)) fetchIfDue(slot);
}

/** News waits while someone drags a handle or aims at something in the list. */
async function pointerAtRest() {
  const began = performance.now();
  while (pressed || (performance.now() - movedAt < STILL_MS && performance.now() - began < LONGEST_HOLD_MS)) await sleep(100);
}

function reload(wanted) {
  for (const slot of kept.values()) {
    if (!slot.load || !wanted(slot)) continue;
    slot.due = true;
    fetchIfDue(slot);
  }
}

export function poll() {
  polls += 1;
  reload((slot) => !slot.request && (polls % slot.every === 0 || slot.error?.transient));
}

/** After a write of this page's own. */
export const reloadAll = () => reload(() => true);

export const isOffline = () => [...kept.values()].some((slot) => slot.error?.transient);

for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  addEventListener(type, ({ target, buttons }) => {
    pressed = buttons === 1 && (type === "pointerdown" ? Boolean(target.closest?.("#list, .track")) : pressed);
    if (type === "pointermove" && target.closest?.("#list")) movedAt = performance.now();
  }, true);
}
