// The frame of the web view: it draws what the URL says, and again whenever the memory changes.
import { changesView } from "./changes.js";
import { detailView } from "./detail.js";
import { byId, empty, failure, fill, h, select } from "./dom.js";
import { get, go, here, link, listen, place, read } from "./place.js";
import { recallView } from "./recall.js";
import { reviewView } from "./review.js";
import { drawScrubber } from "./scrubber.js";
import { clip, gitWords, word } from "./words.js";

const VIEWS = { changes: changesView, search: recallView, review: reviewView };
const ELSEWHERE = Object.fromEntries(["branch", "from", "to", "fact", "on", "offset", "against", "subject", "as_of"].map((name) => [name, null]));
const LATEST_EVENTS = 40;
const live = h("span", { class: "live", role: "status" }, "offline");
const shown = new Map();
let turn = 0, following = null, opener = null, listed = null;

/** Redraws a part only if what it shows has changed, and keeps the focus and what was typed. */
async function paint(id, depends, draw) {
  const key = JSON.stringify([depends, gitWords()]), element = byId(id);
  if (shown.get(id) === key) return;
  shown.set(id, key);
  element.setAttribute("aria-busy", "true");
  const content = await Promise.resolve().then(draw).catch((error) => { shown.set(id, `${key} failed`); return failure(error); });
  if (!shown.get(id).startsWith(key)) return;
  const active = element.contains(document.activeElement) ? document.activeElement : null;
  if (content !== element) fill(element, content);
  element.removeAttribute("aria-busy");
  const again = active && [...element.querySelectorAll("[id], [data-key]")].find((other) => (active.id ? other.id === active.id : other.dataset.key === active.dataset.key));
  if (again && active.type === "text") again.value = active.value;
  again?.focus({ preventScroll: true });
}

function header(session, scopes, branches) {
  const { scope, branch = "main", store = "", view = "changes" } = place();
  const waiting = branches.filter((each) => each.name.startsWith("proposal/")).length;
  const names = new Set([...branches.map((each) => each.name).filter((name) => !name.startsWith("proposal/")), branch]);
  const pairs = (list) => [...list].map((name) => [name, clip(name, 60)]);
  const tab = (name, ...text) => link({ view: name === "changes" ? null : name, offset: null }, { id: `tab-${name}`, "aria-current": view === name && "page" }, text);
  const toggle = (id, text, pressed, setting, value) => h("button", {
    id, class: "quiet", "aria-pressed": String(pressed), onclick: () => { localStorage.setItem(setting, value); render(); },
  }, text);
  const dark = document.documentElement.dataset.theme === "dark";
  return [
    h("a", { class: "brand", href: "/" }, h("img", { src: "/web/icon.svg", alt: "" }), "everwas"),
    session.stores.length > 0 && select("store", "Store", [["", "This ledger"], ...pairs(session.stores.map((each) => each.name))], store,
      (name) => go({ ...ELSEWHERE, scope: null, store: name })),
    scope && [
      select("scope", word("scope"), pairs(new Set([...scopes.map((each) => each.name), scope])), scope, (name) => go({ ...ELSEWHERE, scope: name })),
      select("branch", word("branch"), pairs(names), branch, (name) => go({ ...ELSEWHERE, branch: name })),
      h("nav", { "aria-label": "Views" }, tab("changes", word("changes")), tab("search", "Search"),
        tab("review", "Review", waiting > 0 && h("span", { class: "count" }, String(waiting))))],
    h("span", { class: "push" }), scope && live,
    toggle("words", "Git words", gitWords(), "words", gitWords() ? "plain" : "git"),
    toggle("theme", "Dark", dark, "theme", dark ? "light" : "dark"),
    h("a", { class: "button quiet", href: "/docs" }, "API"),
  ];
}

function signIn(error) {
  const submit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", event.target.token.value.trim().replace(/[^!-~]/g, "?"));
    render();
  };
  following?.stop.abort();
  following = null;
  shown.clear();
  ["top", "banner", "scrubber", "detail"].forEach((id) => fill(byId(id)));
  fill(byId("list"), h("form", { class: "card sign-in", onsubmit: submit },
    h("h2", {}, "This server needs a token"), h("p", { class: "dim" }, "Make one with ", h("code", {}, "everwas token create"), ". It is kept until this tab closes."),
    sessionStorage.getItem("token") && failure(error),
    h("label", {}, "Token", h("input", { name: "token", type: "password", required: true })), h("button", { class: "primary" }, "Open")));
}

function follow(head) {
  const key = JSON.stringify(here());
  if (following?.key === key) return;
  following?.stop.abort();
  const mine = (following = { key, stop: new AbortController() });
  const state = (on) => { live.textContent = on ? "live" : "offline"; live.classList.toggle("on", on); };
  const soon = () => { mine.timer ??= setTimeout(() => render().finally(() => { mine.timer = null; if (mine.missed) { mine.missed = false; soon(); } }), 250); };
  listen(head, mine.stop.signal, () => state(true), () => { mine.missed = Boolean(mine.timer); soon(); }).catch(() => {}).then(() => {
    if (following === mine) { following = null; state(false); }
  });
}

/** With no window in the URL, it is the last few bars, and moves on with the head. */
function latest(bars) {
  let events = 0, n = bars.length;
  while (n > 0 && bars.length - n < 12 && events < LATEST_EVENTS) {
    n -= 1;
    events += bars[n].created + bars[n].reconfirmed + bars[n].invalidated;
  }
  return bars[n - 1]?.seq ?? 0;
}

async function draw(mine) {
  const at = place(), [session, scopes] = await Promise.all([get("view/session"), get("scopes", { store: at.store })]);
  if (!at.scope && scopes.length) return go({ scope: scopes[0].name }, { replace: true });
  const [branches, head] = at.scope ? await Promise.all([read("branches", { branch: null }), read("head")]).catch((error) => {
    paint("top", [at, "lost"], () => header(session, scopes, []));
    throw error;
  }) : [[], 0];
  const where = [here(), head];
  if (at.scope && listed?.key !== JSON.stringify(where)) listed = { key: JSON.stringify(where), bars: await read("view/activity") };
  if (mine !== turn) return undefined;
  const names = branches.map((each) => each.name), lacks = scopes.find((each) => each.name === at.scope)?.cannot_tell ?? [];
  paint("top", [at, scopes.map((each) => each.name), names, document.documentElement.dataset.theme], () => header(session, scopes, branches));
  paint("banner", [at.store, lacks], () => (at.store || lacks.length > 0) && h("p", {},
    h("b", {}, at.store ? "Another store, read-only, as it was when the server started. " : "Imported from another store. "), lacks.map((note) => `${note}. `)));
  if (!at.scope) return paint("list", null, () => empty("No memories yet", "Run `everwas demo`, or have an agent remember something."));

  const { bars } = listed, within = (text, otherwise) => (/^\d+$/.test(text) ? Math.min(Number(text), head) : otherwise);
  const to = within(at.to, head), from = Math.min(to, within(at.from, latest(bars.filter((bar) => bar.seq <= to))));
  const view = Object.hasOwn(VIEWS, at.view) ? at.view : "changes";
  const state = { from, to, head, rights: at.store ? "read" : session.rights, parent: branches.find((each) => each.name === at.branch)?.parent };
  document.title = `${at.scope} · everwas`;
  byId("scrubber").hidden = view === "review";
  follow(head);
  return Promise.all([
    paint("scrubber", [where, from, to], () => {
      const active = document.activeElement.id, drawn = drawScrubber(byId("scrubber"), bars, from, to);
      if (["from", "to"].includes(active)) byId(active).focus();
      return drawn;
    }),
    paint("list", [{ ...at, fact: null, on: null }, state, view === "review" && names], () => VIEWS[view](state)).then(markChosen),
    showDetail(at.fact, where),
  ]);
}

function markChosen() {
  for (const row of byId("list").querySelectorAll(".row")) {
    if (row.dataset.key.endsWith(` ${place().fact}`)) row.setAttribute("aria-current", "true");
    else row.removeAttribute("aria-current");
  }
}

async function showDetail(fact, where) {
  const detail = byId("detail"), wasHidden = detail.hidden;
  if (fact && wasHidden) opener = document.activeElement;
  await paint("detail", [where, fact, place().on], () => fact && detailView(fact, place().on));
  detail.hidden = !place().fact;
  if (wasHidden !== detail.hidden) (detail.hidden ? opener : detail)?.focus({ preventScroll: true });
}

async function render() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light", mine = (turn += 1);
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? preferred;
  try {
    await draw(mine);
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) signIn(error);
    else paint("list", error.message, () => failure(error));
  }
}

addEventListener("keydown", (event) => {
  if (byId("dialog").open || event.metaKey || event.ctrlKey || event.altKey) return;
  if (event.key === "Escape" && place().fact) go({ fact: null, on: null });
  if (event.target.matches("input:not([type=range]), select")) return;
  const rows = [...byId("list").querySelectorAll(".row")], step = { j: 1, k: -1 }[event.key];
  if (step) rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
  if (event.key === "/") {
    event.preventDefault();
    history.pushState(null, "", byId("tab-search")?.href);
    render().then(() => byId("query")?.focus());
  }
});
addEventListener("popstate", render);
addEventListener("moved", render);
// The feed tells of commits only. This finds new scopes and proposals, and reconnects.
setInterval(() => document.hidden || document.querySelector(".sign-in") || render(), 4000);
render();
