// The frame of the web view. It draws the whole page from the URL and from what has been fetched,
// and does so again whenever either changes.
import { agentView } from "./agent.js";
import { get } from "./api.js";
import { changesView } from "./changes.js";
import { detailView } from "./detail.js";
import { button, byId, empty, failure, h, render, whenLoaded } from "./dom.js";
import { bannerView, headerView, signInView } from "./header.js";
import { go, isNumber, pin, place } from "./place.js";
import { leavePreview, noticeView, previewDialog } from "./preview.js";
import { recallView } from "./recall.js";
import { forgetUnasked, poll, resource } from "./resources.js";
import { reviewView } from "./review.js";
import { timelineView } from "./timeline.js";
import { useZone } from "./times.js";

// A view with a `window` is shown under the timeline.
const VIEWS = {
  changes: { draw: changesView, window: true },
  search: { draw: recallView, window: true },
  review: { draw: reviewView },
  agent: { draw: agentView, everyScope: true },
};
const POLL_MS = 1500, OFFLINE_AFTER_MS = 20_000;
let signedOut = null, opener = null, drawing = false, again = false;

/** The point on both clocks at which the list and the panel stand. With neither, it is the present. */
function clocksOf(at, view, state) {
  const past = VIEWS[view].window && state?.window && state.window.end < state.head;
  const end = past ? (at.to && !isNumber(at.to) ? at.to : `#${state.window.end}`) : null;
  return view === "search" ? { as_of: at.as_of || end, valid_at: at.valid_at } : { as_of: end };
}

/** Everything that the parts of the page are drawn from. */
function gather() {
  const at = place(), address = { scope: at.scope, branch: at.branch, store: at.store }, ends = { from: at.from, to: at.to };
  const session = resource("session", {}, (signal) => get("view/session", {}, signal).then((found) => { useZone(found.zone); return found; }));
  const scopes = resource(["scopes", at.store], { every: 5 }, (signal) => get("scopes", { store: at.store }, signal));
  const polled = at.scope && resource(["state", address], { question: ends, every: 1 },
    (signal) => get("view/state", { ...address, ...ends }, AbortSignal.any([signal, AbortSignal.timeout(OFFLINE_AFTER_MS)])));
  const state = polled?.data, view = Object.hasOwn(VIEWS, at.view) ? at.view : "changes";
  const { branches = [], waiting = 0 } = (state && resource(["branches", address], { version: state.branching },
    (signal) => get("view/branches", address, signal)).data) ?? {};
  const rights = at.store ? "read" : session.data?.rights, open = !state?.closed;
  return {
    at, address, view, state, branches, rights, loading: { session, scopes, polled },
    session: session.data, zone: session.data?.zone, scopes: scopes.data ?? [], waiting,
    parent: branches.find((each) => each.name === at.branch)?.parent,
    window: state?.window, version: state && [state.hash, state.erasures, state.closed], clocks: clocksOf(at, view, state),
    mayUndo: open && rights !== "read", mayDecide: open && ["write", "admin"].includes(rights),
  };
}

function pageView() {
  if (signedOut) return signInView(signedOut.refusal, signIn);
  const frame = gather(), { at, state, loading: { session, scopes, polled } } = frame, view = VIEWS[frame.view];
  if (!at.scope && frame.scopes.length) go({ scope: frame.scopes[0].name }, { replace: true });
  if (!frame.session) return h("main", { id: "starting" }, whenLoaded(session));
  if (state?.window && !polled.stale) pin(state.window);
  document.title = at.scope ? `${at.scope} · everwas` : "everwas";
  return [
    button("Skip to the list", () => byId("list").focus(), { class: "skip" }),
    headerView(frame), !view.everyScope && bannerView(frame), state && view.window && timelineView(frame),
    h("div", { id: "columns" },
      h("main", { id: "list", tabindex: -1 }, at.scope ? whenLoaded(polled, () => view.draw(frame))
        : whenLoaded(scopes, () => empty("No memories yet", "Run `everwas demo`, or have an agent remember something."))),
      state && at.fact && detailView(frame)),
    noticeView(), previewDialog(),
  ];
}

function draw() {
  // Drawing may itself move on, as when it picks the first scope, or takes away a focused field.
  again = drawing;
  if (drawing) return;
  drawing = true;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? preferred;
  const panelWasOpen = Boolean(byId("detail")), focused = document.activeElement;
  try {
    render(document.body, pageView());
    forgetUnasked();
  } catch (error) {
    render(document.body, h("main", { id: "starting" }, failure(error), h("a", { href: "/" }, "Start again")));
    throw error;
  } finally {
    drawing = false;
  }
  const dialog = byId("dialog");
  if (dialog && dialog.open !== dialog.hasAttribute("data-wanted")) dialog[dialog.open ? "close" : "showModal"]();
  if (!panelWasOpen && byId("detail")) opener = focused;
  if (panelWasOpen !== Boolean(byId("detail"))) (byId("detail") ?? opener)?.focus({ preventScroll: true });
  if (again) draw();
}

function signIn(token) {
  sessionStorage.setItem("token", token);
  signedOut = null;
  draw();
}

addEventListener("refused", (event) => {
  sessionStorage.removeItem("token");
  signedOut = { refusal: event.detail };
  leavePreview({ always: true });
  draw();
  document.querySelector("[name=token]").focus();
});

addEventListener("keydown", (event) => {
  if (!byId("list") || byId("dialog").open || event.metaKey || event.ctrlKey || event.altKey) return;
  if (event.key === "Escape" && place().fact) go({ fact: null, on: null, today: null });
  if (event.target.matches("input:not([type=range]), select")) return;
  const rows = [...byId("list").querySelectorAll("a.row")], step = { j: 1, k: -1 }[event.key];
  if (step) rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
  if (event.key === "/") {
    event.preventDefault();
    go({ view: "search", fact: null, on: null });
    document.querySelector("[name=query]")?.focus();
  }
});

// The second click of a double click would land on whatever the first has put under the pointer.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button, a.row")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

addEventListener("popstate", () => { leavePreview(); draw(); });
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", () => document.hidden || poll());
setInterval(() => document.hidden || poll(), POLL_MS);
draw();
