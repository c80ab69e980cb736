// Proposals, to accept or reject.
//
// A card is a preview: polling never changes or moves it, and Accept sends the effect that it shows.
import { get, post, write } from "./api.js";
import { button, chip, empty, failure, h, push, whenLoaded } from "./dom.js";
import { link, pager } from "./place.js";
import { preview } from "./preview.js";
import { local, redraw, reloadAll, resource } from "./resources.js";
import { factRow, messageOf, notesOf, openFact, rowsBySource, signature } from "./rows.js";
import { when } from "./times.js";
import { count, number } from "./words.js";

const PAGE = 20, ROWS = 200;

export function reviewView(frame) {
  const { decided } = frame.at;
  const mode = (text, value) => link({ decided: value }, { "aria-current": Boolean(decided) === Boolean(value) && "true" }, text);
  return [
    h("div", { class: "bar tools" }, h("nav", { class: "modes", "aria-label": "Proposals" }, mode("Open proposals", null), mode("Past decisions", 1)),
      !decided && frame.mayDecide && consolidating(frame.address)),
    decided ? decisions(frame) : openProposals(frame),
  ];
}

/** The button that files the names and facts which are probably one as proposals. */
function consolidating(address) {
  const search = local(["consolidating", address], () => ({}));
  async function run() {
    Object.assign(search, { busy: true, said: null });
    redraw();
    const said = await post("consolidate", address, {}).then(
      (filed) => (filed.length ? `Proposed ${count(filed.length, "merge")}.` : "Nothing new to propose."), (error) => error.message);
    Object.assign(search, { busy: false, said });
    reloadAll();
    redraw();
  }
  return [push(), search.said && h("span", { class: "dim", role: "status" }, search.said), button("Find duplicates", run, { disabled: search.busy })];
}

function aliasView({ name, others }) {
  return h("p", { class: "callout merge" }, "One entity: ", h("b", {}, name), ", also called ",
    others.map((other, n) => [n > 0 && ", ", h("b", {}, other)]), ".");
}

function decisions({ at, address, state }) {
  const page = resource(["decisions", address], { question: at.page, version: [state.branching, state.erasures] },
    (signal) => get("view/decisions", { ...address, offset: at.page, limit: PAGE }, signal));
  return whenLoaded(page, ({ proposals, next }) => [
    proposals.map((proposal) => cardView(Object.assign(local(["decided", address, proposal.name], () => ({})), { proposal }), address)),
    !proposals.length && empty("No decisions yet", "Accepted and rejected proposals appear here."), pager(next)]);
}

function openProposals({ at, address, state, mayDecide }) {
  const page = resource(["proposals", address, at.page], { version: [state.branching, state.erasures] },
    async (signal) => ({ found: await get("proposals", { ...address, after: at.page, limit: PAGE + 1 }, signal), erasures: state.erasures }));
  const cards = local(["cards", address, at.page], () => new Map());
  return whenLoaded(page, ({ found, erasures }) => {
    const open = found.slice(0, PAGE), names = new Set(open.map((proposal) => proposal.name));
    for (const [name, card] of cards) {
      card.gone = !names.has(name);
      if (card.gone && card.erasures !== erasures) cards.delete(name);
    }
    for (const proposal of open) {
      const card = cards.get(proposal.name) ?? {};
      if (card.erasures !== erasures) cards.set(proposal.name, Object.assign(card, { proposal, erasures }));
    }
    return [
      [...cards.values()].map((card) => cardView(card, address, mayDecide)),
      !open.length && empty("Nothing to review", "What an agent proposes appears here."),
      pager(found.length > PAGE ? open.at(-1).name : null, ["Earlier", "Later"]),
    ];
  });
}

function clashView({ ours, theirs }) {
  const side = (title, facts) => h("div", {}, h("h3", {}, title), facts.filter((fact) => fact.periods.length).map((fact) => factRow(fact, { full: true })));
  return h("div", { class: "clash" }, side("Now", ours), side("Proposed", theirs));
}

/** The writes whose words no change shows. They are stored all the same, and may count later. */
function unshownWrites({ changes, writes }) {
  const same = (a, b) => a === b || JSON.stringify(a) === JSON.stringify(b);
  const byFact = Map.groupBy(changes, (change) => change.fact_id);
  const shows = (change, { fact, ...said }) => ["actor", "message", "source", "said_at"].every((part) => same(change[part], said[part]))
    && ["text", "type", "confidence", "metadata"].every((part) => fact[part] == null || same(fact[part], {}) || same(fact[part], change.fact[part]));
  return writes.filter((each) => !byFact.get(each.fact.id)?.some((change) => shows(change, each)));
}

function cardView(card, address, mayDecide) {
  const { proposal, before } = card, { name, changes, conflicts } = proposal, writes = unshownWrites(proposal);
  const seen = new Set(before?.changes.map(signature)), most = card.whole ? Infinity : ROWS;
  const marks = (change, losses) => before && [change, ...losses].some((each) => !seen.has(signature(each))) && "new since you read it";
  const options = { full: true, marks, open: (fact) => ({ ...openFact(fact), on: name }) };
  const hidden = Math.max(0, changes.length - most) + Math.max(0, writes.length - most);
  const decided = card.outcome || (card.gone && !card.send) || proposal.status !== "open";
  return h("section", { class: `card proposal${decided ? " decided" : ""}`, "data-key": name },
    h("div", { class: "bar" }, h("span", { class: "byline" }, h("b", {}, proposal.actor), h("span", { class: "dim" }, `${when(proposal.proposed_at)} · ${name}`)),
      decided ? chip("decided") : chip("not accepted yet", "warn")),
    messageOf(proposal, true), proposal.aliases.map(aliasView), notesOf(proposal.notes),
    rowsBySource(changes.slice(0, most), proposal, options), !changes.length && h("p", { class: "dim" }, "It changes no facts."),
    writes.length > 0 && [h("h3", {}, "It also stores"), rowsBySource(writes.slice(0, most), proposal, options)],
    hidden > 0 && h("p", { class: "note" }, `${count(hidden, "row")} of ${number(changes.length + writes.length)} are not shown yet. `,
      button("Show all", () => { card.whole = true; redraw(); }, { class: "inline" })),
    conflicts.length > 0 && [h("p", { class: "failure" }, "The memory has changed here since this was proposed."), conflicts.map(clashView)],
    failure(card.error),
    decided ? h("div", { class: "bar decide", "data-key": "verdict", role: "status" }, verdict(card)) : mayDecide && choices(card, address, hidden > 0),
    notesOf(card.notes));
}

function verdict({ outcome, proposal: { status, decided_by: by, decided_at: time, reason } }) {
  if (outcome) return h("b", {}, outcome);
  if (status === "open") return h("span", { class: "dim" }, "Someone else has decided this.");
  return h("span", {}, h("b", {}, status), ` by ${by}, ${when(time)}`, reason && `: ${reason}`);
}

function choices(card, address, unread) {
  const { name, conflicts, effect } = card.proposal;
  const accepted = (result) => Object.assign(card, { outcome: `Accepted as #${result.seq}.`, notes: result.notes });
  const rejected = () => Object.assign(card, { outcome: "Rejected." });
  const body = (event) => ({ name, message: event.target.parentNode.querySelector("input").value.trim() || null });
  const choice = (text, act, style, disabled) => button(text, act, { class: style, "data-key": `${text} ${name}`, disabled: disabled || card.busy });
  const send = (route, more, done) => (event) => decide(Object.assign(card, { send: write(route, address, { ...body(event), ...more }), done }), address);
  const over = (event) => preview({ title: `Accept ${name} over what is there`, address, route: "accept", body: { ...body(event), resolve: "theirs" }, done: accepted });
  return h("div", { class: "bar decide" },
    h("input", { "aria-label": "Reason", placeholder: "A reason, if you like", readonly: Boolean(card.send) }),
    card.send && card.error ? choice("Send again", () => decide(card, address), "primary") : [
      choice("Reject", send("reject", {}, rejected)),
      conflicts.length ? choice("Accept over it", over, "primary", unread) : choice("Accept", send("accept", { expect_effect: effect }, accepted), "primary", unread || !effect)]);
}

async function decide(card, address) {
  Object.assign(card, { busy: true, error: null });
  redraw();
  try {
    card.done(await card.send());
  } catch (error) {
    card.error = error;
    if (!error.transient) card.send = null;
    const now = error.status === 409 && await get("review", { ...address, name: card.proposal.name }).catch(() => null);
    if (now) Object.assign(card, { before: card.proposal, proposal: now });
    if (now && (error.preview || error.conflicts)) card.error = new Error("Nothing was accepted: the effect has changed since you read it. The card now shows what would happen.");
  }
  card.busy = false;
  reloadAll();
  redraw();
}
