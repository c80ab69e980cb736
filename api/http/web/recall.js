// What was known at a time: searched, or listed.
import { get } from "./api.js";
import { empty, field, form, h, whenLoaded } from "./dom.js";
import { go, link, pager } from "./place.js";
import { resource } from "./resources.js";
import { factRow, openFact } from "./rows.js";
import { asKnown } from "./words.js";

const PAGE = 100, HITS = 30;

/** One read for each of the scope's spellings of the subject, all at the same point on both clocks. */
async function recall(address, { query, subject, offset, clocks }, signal) {
  const moment = await get("view/moment", { ...address, ...clocks, about: subject }, signal);
  const common = { ...address, as_of: `#${moment.seq}`, valid_at: moment.valid_at };
  const each = (path, more) => Promise.all((moment.subjects ?? [null]).map((name) => get(path, { ...common, subject: name, ...more }, signal)));
  const found = { moment, past: Boolean(clocks.as_of || clocks.valid_at), notes: [] };
  if (query) {
    const answers = await each("search", { query, limit: HITS });
    const hits = answers.flatMap((answer) => answer.hits).sort((a, b) => b.score - a.score).slice(0, HITS);
    const notes = [...new Set(answers.flatMap((answer) => answer.notes)), ...(hits.length === HITS ? [`These are the best ${HITS}.`] : [])];
    return { ...found, notes, facts: hits.map((hit) => hit.fact) };
  }
  const lists = await each("facts", { offset, limit: PAGE + 1 });
  return { ...found, facts: lists.flatMap((list) => list.slice(0, PAGE)), next: lists.some((list) => list.length > PAGE) ? offset + PAGE : null };
}

export function recallView({ at, address, version, clocks, window, zone }) {
  const question = { query: at.query, subject: at.subject, offset: Number(at.page) || 0, clocks };
  return [
    form({ class: "fields", role: "search" }, (fields) => go({ ...fields, today: null }),
      field("query", "Search", at.query, "Where does Marta's coffee ship to?"), field("subject", "About", at.subject, "anyone"),
      field("as_of", `As known on (${zone})`, at.as_of, clocks.as_of ?? "now"), field("valid_at", `True on (${zone})`, at.valid_at, "the same day"),
      h("button", { class: "primary" }, "Search")),
    window && whenLoaded(resource(["recall", address], { question, version }, (signal) => recall(address, question, signal)), (found) => [
      found.past && h("p", { class: "callout past" }, asKnown(found.moment), " ", link({ as_of: null, valid_at: null, to: null }, {}, "Search today's")),
      found.notes.map((note) => h("p", { class: "dim small" }, note)),
      found.facts.length ? h("section", { class: "card" }, found.facts.map((fact) => factRow(fact, { open: openFact, past: found.past })))
        : empty("Nothing found", "Try other words, or another time."),
      pager(found.next, ["Back", "More"]),
    ]),
  ];
}
