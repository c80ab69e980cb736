// The window in two ways: the log, with a card for every commit, and the net diff.
import { get } from "./api.js";
import { commitCard } from "./cards.js";
import { button, empty, field, form, h, push, whenLoaded } from "./dom.js";
import { go, isNumber, link, pager } from "./place.js";
import { preview } from "./preview.js";
import { local, redraw, resource } from "./resources.js";
import { byline, messageOf, openFact, rowsBySource, runsOf } from "./rows.js";
import { clip, count, number, word } from "./words.js";

const narrow = (actor) => ({ actor, net: null, against: null });
const nothingHere = (title) => empty(title, "Move the handles above, type a date, or pick a bar.");

export function changesView(frame) {
  const { at, parent } = frame, net = Boolean(at.net || at.against);
  const mode = (text, changes, current) => link(changes, { "aria-current": current && "true" }, text);
  return [
    h("div", { class: "bar tools" },
      h("nav", { class: "modes", "aria-label": "Ways to see the window" },
        mode(word("log"), { net: null, against: null }, !net),
        mode(word("net"), { net: 1, against: null, actor: null }, net && !at.against),
        parent && mode(`Compare with ${clip(parent, 30)}`, { net: null, against: parent, actor: null }, Boolean(at.against))),
      push(),
      !net && form({ class: "inline" }, go, field("actor", "Agent", at.actor, "anyone"), h("button", {}, "Narrow"))),
    frame.window && (net ? netDiff(frame) : log(frame)),
  ];
}

function log({ at, address, version, window: { start, end }, mayUndo }) {
  const question = { from: `#${start}`, to: `#${end}`, actor: at.actor, before: at.page };
  // The end of a window that follows the head is a new version, not a new question.
  const page = resource(["log", address], { question: { ...question, to: at.to && end }, version: [version, end] },
    async (signal) => ({ ...await get("view/log", { ...address, ...question }, signal), question, end }));
  const actions = (entry) => mayUndo && undoButtons(entry, address);
  return whenLoaded(page, (data) => [
    data.question.actor && agentBar(data, at, address, mayUndo),
    data.entries.map((entry) => commitCard(entry, { address, version, end: data.end, actions, narrow, open: openFact })),
    !data.entries.length && nothingHere(`Nothing ${data.question.actor ? `by ${data.question.actor} ` : ""}was recorded here`),
    pager(data.next),
  ]);
}

function undoButtons({ commit: { seq, merges, basis }, undone_by: undoneBy, erases }, address) {
  const undo = merges ? `${word("revert")} the whole merge` : word("revert");
  const action = (text, route, body, more) => button(text, () => preview({ title: `${text} #${seq}`, address, route, body, ...more }),
    { class: "quiet", "data-key": `${route} ${seq}` });
  // Going back undoes each new commit too, so beside a busy writer its preview is soon out of date.
  const instead = (first) => ({ text: "Keep the newer ones", act: () => undoWindow(address, { from: seq, to: first.seq - 1 }) });
  return [
    undoneBy == null && !erases && !(basis?.holds || basis?.releases || basis?.retains) && action(undo, "revert", { points: [seq] }),
    action(word("restore"), "restore", { point: seq }, { instead }),
  ];
}

function undoWindow(address, { from, to, actor }) {
  const first = Number(String(from).replace("#", "")) + 1, last = String(to).replace("#", "");
  preview({
    title: `${word("revert")} ${actor ? `all by ${actor} in ` : ""}#${first} to #${last}`,
    address, route: "revert", body: get("view/selection", { ...address, from, to, actor }),
  });
}

function agentBar({ question, entries }, at, address, mayUndo) {
  const typed = (text) => (/\d-\d/.test(text) && !isNumber(text) ? text : null);
  return h("div", { class: "bar callout" }, h("span", {}, "Only ", h("b", {}, question.actor), ", in this window. ", link({ actor: null }, {}, "Show everyone")),
    push(), link({ view: "agent", since: typed(at.from), until: typed(at.to), fact: null }, { class: "button" }, `In every ${word("scope").toLowerCase()}`),
    mayUndo && entries.length > 0 && button(`${word("revert")} all of these`, () => undoWindow(address, question)));
}

function netDiff({ at, address, version, window: { start, end } }) {
  const ends = { from: at.against ? `branch:${at.against}` : `#${start}`, to: `#${end}` };
  const page = resource(["diff", address], { question: [ends.from, at.to && end, at.page], version: [version, end] },
    async (signal) => ({ ...await get("view/diff", { ...address, ...ends, after: at.page }, signal), ends, whole: !at.page }));
  return whenLoaded(page, (data) => [
    tallies(data, address),
    runsOf(data.changes, (change) => [change.seq, change.only_at_start]).map((changes) => netCard(changes, at.against)),
    !data.changes.length && nothingHere("Nothing is different at the end"),
    pager(data.next),
  ]);
}

function netCard(changes, against) {
  const [first] = changes, on = first.only_at_start ? against : null;
  return h("section", { class: "card", "data-key": `net ${first.seq} ${on}` },
    h("div", { class: "bar" }, byline(first), push(),
      !on && link({ net: null, against: null, from: first.seq - 1, to: first.seq }, { class: "button quiet" }, `See the ${word("commit")}`)),
    messageOf(first), rowsBySource(changes, first, { open: (fact) => ({ ...openFact(fact), on }) }));
}

/** A diff of several pages is only counted when someone asks, since that reads all of it. */
function tallies({ changes, next, whole, ends }, address) {
  const tally = (counts) => Object.entries(counts).map(([kind, n]) => h("span", { class: `tally ${kind}` },
    h("b", {}, number(n)), " ", n === 1 ? word(kind) : word(kind).replace("memory", "memories")));
  const asked = local(["count wanted", address, ends.from, history.state?.follows || ends.to], () => ({}));
  const all = asked.ends && resource(["counts", address], { question: asked.ends }, (signal) => get("view/diff-counts", { ...address, ...asked.ends }, signal));
  const here = {};
  for (const { kind } of changes) here[kind] = (here[kind] ?? 0) + 1;
  if (whole && !next) return h("div", { class: "bar summary" }, tally(here));
  return h("div", { class: "bar summary" },
    all?.data ? [tally(all.data), h("span", { class: "dim" }, `in all, up to ${asked.ends.to}`)]
      : [h("span", { class: "dim" }, all?.error?.message ?? `${count(changes.length, "change")} on this page.`),
        button("Count them all", () => { asked.ends = ends; redraw(); }, { class: "inline", "aria-busy": all?.stale && "true" })]);
}
