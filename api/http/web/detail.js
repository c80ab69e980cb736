// The panel for one fact. It stands at the same point in time as the list beside it, and says which.
import { get } from "./api.js";
import { chip, h, push, whenLoaded } from "./dom.js";
import { impactSection, toFactIn } from "./impact.js";
import { clocksPicture, graphPicture } from "./pictures.js";
import { link } from "./place.js";
import { resource } from "./resources.js";
import { byline, claim, messageOf, sourceOf, statusOf, wording } from "./rows.js";
import { asKnown, causeOf, clip, count, isLoss, isProposal, periods, takesBack, valueOf, word } from "./words.js";

// Each section gets the fact's life, `ask` to fetch what else it needs at the panel's time, and the panel.
const SECTIONS = [story, (life, _, panel) => impactSection(life, panel), bothClocks, surroundings];

export function detailView({ at, address: listed, version, clocks: listClocks, mayDecide }) {
  const address = { ...listed, ...(at.on && { branch: at.on }) }, past = !at.on && Boolean(listClocks.as_of || listClocks.valid_at);
  const clocks = past && !at.today ? listClocks : {};
  const ask = (name, load) => resource([name, address, at.fact, clocks], { version },
    (signal) => load((path, parameters) => get(path, { ...address, ...parameters }, signal), clocks));
  const once = (name, path, parameters) => resource([name, address, at.fact], {}, (signal) => get(path, { ...address, ...parameters }, signal));
  const life = ask("fact", (read) => read("view/fact", { fact: at.fact, ...clocks }));
  const unaccepted = isProposal(address.branch) && life.data?.closed !== "merged", fact = life.data?.fact;
  return h("aside", { id: "detail", tabindex: -1, "aria-label": "This memory's story" },
    h("div", { class: "bar" }, h("code", { class: "dim" }, at.fact.slice(0, 8)),
      fact && (unaccepted ? chip(life.data.closed ? "rejected" : "proposed", "warn") : chip(statusOf(fact, past && !at.today), fact.status)),
      push(), link({ fact: null, on: null, today: null }, { class: "button quiet", id: "close", "aria-label": "Close" }, "✕")),
    past && h("p", { class: "callout past" }, at.today
      ? ["This is today's state, and the list is not. ", link({ today: null }, { "data-key": "when" }, "Show it as it was")]
      : [life.data && asKnown(life.data.clocks), " ", link({ today: 1 }, { "data-key": "when" }, "Show today's")]),
    whenLoaded(life, (data) => [
      (at.on || unaccepted) && h("p", { class: "callout past" }, branchNote(address.branch, data.closed)),
      h("h2", {}, claim(fact)), h("p", { class: "dim" }, periods(fact.periods, 6) || "Holds at no time."), wording(fact, null, true),
      SECTIONS.map((section) => section(data, ask, { address, past: past && !at.today, mayDecide: mayDecide && !data.closed, once })),
    ]));
}

function branchNote(branch, closed) {
  if (!isProposal(branch)) return `As it is on ${branch}.`;
  return `${{ merged: "Accepted since", discarded: "Rejected" }[closed] ?? "Not accepted yet"}. This is how ${branch} has it.`;
}

function story(life) {
  return [
    h("h3", {}, word("story")), life.earlier > 0 && h("p", { class: "dim" }, `After ${count(life.earlier, "earlier event")}:`),
    h("ol", { class: "story" }, life.events.map((event) => storyEvent(event, life))),
  ];
}

function storyEvent(event, life) {
  const replaced = life.replaced.filter((other) => other.seq === event.seq && other.write === event.write);
  const other = (text, fact) => h("p", {}, `${text} `, link({ fact: fact.id }, {}, clip(valueOf(fact), 120)));
  const back = event.kind === "asserted" && takesBack(event);
  return h("li", { class: isLoss(event) ? "invalidated" : event.kind === "asserted" ? "created" : "reconfirmed" },
    h("div", { class: "bar" }, h("span", { class: "badge" }, word(back ? "restored" : event.kind)), byline(event),
      life.reverted.some(([seq, n]) => seq === event.seq && n === event.write) && chip("since undone", "warn")),
    messageOf(event), sourceOf(event, true),
    h("span", { class: "notes" }, [periods(event.periods), causeOf(event), event.model && `read by ${event.model}`,
      event.inferred && `inferred: ${event.inferred}`].filter(Boolean).join(" · ")),
    event.kind === "superseded" && event.by && other("Replaced by", event.by),
    life.premises.filter(({ seq, n }) => seq === event.seq && n === event.write).map((premise) => premiseOf(premise, life.fact.scope)),
    replaced.slice(0, 10).map((old) => other("Took the place of", old.fact)),
    replaced.length > 10 && h("p", { class: "dim" }, `and of ${count(replaced.length - 10, "other")}`));
}

function premiseOf({ scope, fact }, here) {
  if (!fact) return h("p", { class: "dim" }, `Derived from a fact that ${scope ? "has been erased" : "you cannot see from here"}`);
  return h("p", {}, "Derived from ", toFactIn(scope, fact.id, here, {}, clip(fact.text, 120)), scope !== here && ` in ${scope}`,
    fact.status !== "active" && [" ", chip(`now ${fact.status}`, "warn")]);
}

function bothClocks({ fact, clocks: { seq } }, ask) {
  return whenLoaded(ask("clocks", (read) => read("view/clocks", { fact: fact.id, as_of: `#${seq}` })),
    (slot) => slot.rectangles.length > 0 && [h("h3", {}, "On both clocks"), clocksPicture(slot, fact.id)]);
}

function surroundings({ fact: { id, subject }, clocks: { seq, valid_at: validAt } }, ask) {
  const around = (read, filter) => read("facts", { ...filter, as_of: `#${seq}`, valid_at: validAt, limit: 40 });
  const entity = (read) => read("entities", { name: subject, as_of: `#${seq}` });
  return subject && whenLoaded(ask("around", (read) => Promise.all([around(read, { subject }), around(read, { object: subject }), entity(read)])),
    ([outgoing, incoming, [{ name = subject, aliases = [] } = {}]]) => outgoing.length + incoming.length > 0 && [
      h("h3", {}, "Around ", link({ view: "search", subject: name, query: null, fact: null, on: null }, {}, clip(name, 60))),
      aliases.length > 0 && h("p", { class: "dim" }, `Also called ${clip(aliases.join(", "), 300)}.`),
      graphPicture(name, outgoing, incoming, id)]);
}
