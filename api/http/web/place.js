// All that is on screen follows from the URL's query.
//
// The URL always has both ends of the window, so that a link shows the same commits for good.
// Whether the end follows new commits is the tab's own affair, and is kept in `history.state`.
import { query } from "./api.js";
import { h, push } from "./dom.js";
import { redraw } from "./resources.js";

const KEEPS_THE_PAGE = ["fact", "on", "today", "page"];

/** The changes that leave behind all that belongs to one branch. */
export const ELSEWHERE = Object.fromEntries(["branch", "from", "to", "fact", "on", "today", "against", "as_of"].map((name) => [name, null]));

const inUrl = () => Object.fromEntries(new URLSearchParams(location.search));

const follows = () => history.state?.follows ?? !inUrl().to;

/** The URL's parameters, with no `to` while the window follows the head. */
export const place = () => ({ ...inUrl(), ...(follows() && { to: undefined }) });

export const isNumber = (text) => /^\d+$/.test(text);

const keepsThePage = (changes) => Object.keys(changes).every((name) => KEEPS_THE_PAGE.includes(name));

const href = (changes) => `?${query({ ...inUrl(), ...(!keepsThePage(changes) && { page: null }), ...changes })}`;

export function go(changes, { replace = false, newer = keepsThePage(changes) ? history.state?.newer : [] } = {}) {
  const state = { follows: "to" in changes ? changes.to == null || changes.to === "" : follows(), newer };
  history[replace ? "replaceState" : "pushState"](state, "", href(changes));
  redraw();
}

/** Writes the window's ends into the URL, where it leaves them open. */
export function pin({ start, end }) {
  const { from, to } = inUrl(), pinned = { from: from || String(start), to: follows() ? String(end) : to };
  if (pinned.from !== from || pinned.to !== to) history.replaceState({ ...history.state, follows: follows() }, "", `?${query({ ...inUrl(), ...pinned })}`);
}

export function link(changes, { follow = () => go(changes), ...attributes }, ...children) {
  const onclick = (event) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    follow();
  };
  return h("a", { href: href(changes), onclick, ...attributes }, children);
}

/** Links to the pages before and after this one. `next` is the cursor of the one after, if any. */
export function pager(next, [back, onward] = ["Newer", "Older"]) {
  const { page = null } = place(), newer = history.state?.newer ?? [];
  const turn = (text, to, trail) => link({ page: to }, {
    class: "button", "data-key": text, follow: () => { go({ page: to }, { newer: trail }); scrollTo(0, 0); },
  }, text);
  return (page != null || next != null) && h("nav", { class: "bar", "aria-label": "Pages" },
    page != null && turn(newer.length ? back : "First page", newer.at(-1) ?? null, newer.slice(0, -1)),
    push(), next != null && turn(onward, next, [...newer, page]));
}
