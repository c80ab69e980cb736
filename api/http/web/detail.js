// One fact: its blame, its slot on both clocks, and what surrounds its subject.
import { h } from "./dom.js";
import { clocks, graph } from "./pictures.js";
import { get, here, link } from "./place.js";
import { asText, byline, cause, claim, clip, count, periods, sourceOf, valueOf, word } from "./words.js";

const EVENTS = 60;

function moment(event, life) {
  const lost = ["superseded", "retracted"].includes(event.kind);
  const same = (other) => other.seq === event.seq && other.write === event.write;
  const other = (text, fact) => h("p", {}, `${text} `, link({ fact: fact.id }, {}, clip(valueOf(fact), 120)));
  return h("li", { class: lost ? "invalidated" : event.kind === "asserted" ? "created" : "reconfirmed" },
    h("div", { class: "bar" }, h("span", { class: "badge" }, word(event.kind)), byline(event),
      life.reverted.some(([seq, n]) => seq === event.seq && n === event.write) && h("span", { class: "chip warn" }, "since undone")),
    event.message && h("p", {}, clip(event.message, 600)), sourceOf(event, 2000),
    h("span", { class: "notes" }, [periods(event.periods), cause(event.cause), event.model && `read by ${event.model}`,
      event.inferred && `inferred: ${event.inferred}`].filter(Boolean).join(" · ")),
    event.kind === "superseded" && event.by && other("Replaced by", event.by),
    life.replaced.filter(same).slice(0, 10).map((old) => other("Took the place of", old.fact)));
}

export async function detailView(id, on) {
  const read = (path, parameters) => get(path, { ...here(), ...(on && { branch: on }), ...parameters });
  const life = await read("blame", { fact: id }), { fact } = life, { subject } = fact;
  const around = (filter) => (subject ? read("facts", { ...filter, limit: 40 }) : []);
  const [slot, outgoing, incoming] = await Promise.all([read("view/clocks", { fact: id }), around({ subject }), around({ object: subject })]);
  const made = [subject, fact.predicate, fact.object != null && asText(fact.object)].filter(Boolean).join(" ");
  const details = { type: fact.type, confidence: fact.confidence, ...fact.metadata };
  return [
    h("div", { class: "bar" }, h("code", { class: "dim" }, fact.id.slice(0, 8)), h("span", { class: `chip ${fact.status}` }, fact.status),
      h("span", { class: "push" }), link({ fact: null, on: null }, { class: "button quiet", "aria-label": "Close" }, "✕")),
    h("h2", {}, claim(fact)),
    fact.text !== made && (fact.text !== valueOf(fact) || fact.text.length > 300) && h("p", {}, clip(fact.text, 4000)),
    h("p", { class: "dim" }, periods(fact.periods) || "Holds at no time."),
    h("p", {}, Object.entries(details).filter(([, value]) => value != null).slice(0, 12)
      .map(([name, value]) => h("span", { class: "chip" }, clip(`${name} ${asText(value)}`, 70)))),
    h("h3", {}, word("story")),
    life.events.length > EVENTS && h("p", { class: "dim" }, `After ${count(life.events.length - EVENTS, "earlier event")}:`),
    h("ol", { class: "story" }, life.events.slice(-EVENTS).map((event) => moment(event, life))),
    slot.rectangles.length > 0 && [h("h3", {}, "On both clocks"), clocks(slot, fact.id)],
    outgoing.length + incoming.length > 0 && [
      h("h3", {}, "Around ", link({ view: "search", subject, query: null, offset: null }, {}, clip(subject, 60))),
      graph(subject, outgoing, incoming, fact.id)],
  ];
}
