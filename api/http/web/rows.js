// Facts, changes and writes as rows, with who said them and on what words.
//
// Options: `full` leaves out nothing that a reviewer must see, `open` gives the URL's changes that
// open a row's fact (without it a row is no link), and `marks` adds chips to a change.
import { button, chip, h } from "./dom.js";
import { link, place } from "./place.js";
import { redraw } from "./resources.js";
import { when } from "./times.js";
import { asText, causeOf, clip, count, isLoss, isMessage, periods, relation, takesBack, valueOf, word } from "./words.js";

const NAME_CHARS = 80, VALUE_CHARS = 300, FULL_CHARS = 4000;
const unfolded = new Set();

export const openFact = (fact) => ({ fact: fact.id, on: null, today: null });

/** Text that is cut short says by how much, and unfolds. */
export function long(text, most) {
  if (text.length <= most || unfolded.has(text)) return text;
  const unfold = () => { unfolded.add(text); redraw(); };
  return [text.slice(0, most), "… ", button(`Show ${count(text.length - most, "more character")}`, unfold, { class: "inline" })];
}

const tripleOf = (fact) => [fact.subject, fact.predicate, fact.object != null && asText(fact.object)].filter(Boolean).join(" ");

/** `was` are the facts that it replaces. One of another slot is given with its subject and predicate. */
export function claim(fact, was = []) {
  const inSlot = (old) => old.subject === fact.subject && old.predicate === fact.predicate;
  const struck = (text) => [h("del", {}, clip(text, 200)), h("span", { class: "dim" }, " → ")];
  return h("span", { class: "claim" },
    was.filter((old) => !inSlot(old)).map((old) => struck([old.subject, old.predicate, valueOf(old)].filter(Boolean).join(" "))),
    fact.subject && [h("b", {}, clip(fact.subject, NAME_CHARS)), " "],
    fact.predicate && [h("span", { class: "relation" }, clip(relation(fact), NAME_CHARS)), " "],
    was.filter(inSlot).map((old) => struck(valueOf(old))),
    h("span", {}, clip(valueOf(fact), VALUE_CHARS)));
}

/** A fact's parts by name, less those that its `claim` shows whole. */
function partsOf(fact, full) {
  const hidden = (text, most) => (full && text?.length > most ? text : null);
  const said = fact.text !== valueOf(fact) && fact.text !== tripleOf(fact);
  const object = fact.object != null && asText(fact.object);
  return new Map([
    ["subject", hidden(fact.subject, NAME_CHARS)], ["predicate", hidden(fact.predicate, NAME_CHARS)],
    ["object", object ? hidden(object, isMessage(fact) ? 0 : VALUE_CHARS) : null],
    ["text", said ? fact.text : hidden(fact.text === valueOf(fact) ? fact.text : null, VALUE_CHARS)],
    ["type", fact.type], ["confidence", fact.confidence],
    ...Object.entries(fact.metadata ?? {}).map(([name, value]) => [`metadata.${name}`, asText(value)]),
  ].filter(([, value]) => value != null).map(([name, value]) => [name, String(value)]));
}

/** The text of a fact and whatever differs from its `previous` wording. In `full`, every part. */
export function wording(fact, previous, full) {
  const now = partsOf(fact, full), was = previous ? partsOf(previous, full) : now, most = full ? FULL_CHARS : VALUE_CHARS;
  if (previous && previous.text !== fact.text) [[now, fact], [was, previous]].forEach(([parts, { text }]) => parts.set("text", text));
  const names = [...new Set([...now.keys(), ...was.keys()])].filter((name) => full || name === "text" || now.get(name) !== was.get(name));
  return names.length > 0 && h("dl", { class: "wording" }, names.map((name) => h("div", {}, h("dt", {}, name), h("dd", {},
    was.get(name) !== now.get(name) && [h("del", {}, long(was.get(name) ?? "none", most)), h("span", { class: "dim" }, " → ")],
    long(now.get(name) ?? "none", most)))));
}

export function row({ tone, badge, fact, notes, was, previous, struck }, { full, open }) {
  const attributes = { class: `row ${tone}${struck ? " struck" : ""}`, "data-key": `${tone} ${fact.id}` };
  const content = [h("span", { class: "badge" }, badge), h("span", {}, claim(fact, was), h("span", { class: "notes" }, notes))];
  return [
    open ? link(open(fact), { ...attributes, "aria-current": place().fact === fact.id && "true" }, content) : h("div", attributes, content),
    wording(fact, previous, full),
  ];
}

export const statusOf = (fact, past) => (past ? `${fact.status} then` : fact.status);

export const factRow = (fact, options, notes = periods(fact.periods)) => row({ tone: fact.status, badge: statusOf(fact, options.past), fact, notes }, options);

function toneOf(change, replaces) {
  if (isLoss(change)) return "invalidated";
  if (change.kind === "reconfirmed") return change.previous ? "reworded" : "reconfirmed";
  if (takesBack(change)) return "restored";
  return replaces ? "updated" : "created";
}

/** Events or changes. A fact that took the place of others is one row, with them. */
function changeRows(changes, options) {
  const gains = new Map(changes.filter((change) => !isLoss(change)).map((gain) => [`${gain.write} ${gain.fact_id}`, gain]));
  const replaced = new Map([...gains.values()].map((gain) => [gain, []]));
  const alone = changes.filter((change) => !(isLoss(change) && replaced.get(gains.get(`${change.write} ${change.by?.id}`))?.push(change)));
  return alone.map((change) => {
    const losses = replaced.get(change) ?? [], tone = toneOf(change, losses.length > 0), most = options.full ? Infinity : 2;
    const notes = [
      periods(change.periods, most), causeOf(change), isLoss(change) && change.by && `replaced by ${clip(valueOf(change.by), 60)}`,
      ...losses.filter((loss) => options.full && periods(loss.periods, most) !== periods(change.periods, most))
        .map((loss) => `${clip(valueOf(loss.fact), 60)} goes ${periods(loss.periods, most)}`),
      change.only_at_start && "only on the other side",
    ].filter(Boolean).join(" · ");
    const backdated = !takesBack(change) && change.periods.length > 0 && (change.periods[0].valid_from ?? "") < change.said_at;
    const marks = [backdated && word("retroactive"), change.inferred && `inferred: ${change.inferred}`, options.marks?.(change, losses)];
    return row({
      tone, fact: change.fact, previous: change.previous, struck: change.undone_by != null,
      badge: word(tone === "invalidated" && change.cause === "retract" ? "retracted" : tone),
      was: [...new Map(losses.map((loss) => [loss.fact_id, loss.fact])).values()],
      notes: [notes, marks.filter(Boolean).map((mark) => chip(mark, "warn"))],
    }, options);
  });
}

function writeRow(write, options) {
  const period = { valid_from: write.valid_from, valid_to: write.valid_to === "forever" ? null : write.valid_to };
  const notes = [
    (period.valid_from || period.valid_to) && periods([period]), `said ${when(write.said_at)}`,
    write.exclusive && "as the only value", write.whole_slot && "for every value", options.note,
  ].filter(Boolean).join(" · ");
  const fact = write.whole_slot ? { ...write.fact, text: "" } : write.fact;
  return row({ tone: "idle", badge: write.op, fact, was: write.old ? [write.old] : [], notes }, { ...options, open: !write.whole_slot && options.open });
}

/** Neighbours that share what `parts` gives for them. */
export function runsOf(items, parts) {
  const runs = [], same = (a, b) => a === b || JSON.stringify(a) === JSON.stringify(b);
  for (const item of items) {
    const last = runs.at(-1), theirs = last && parts(last[0]);
    if (last && parts(item).every((part, n) => same(part, theirs[n]))) last.push(item);
    else runs.push([item]);
  }
  return runs;
}

/** Changes and writes, each under its source, and under its actor and message if not the `heading`'s. */
export function rowsBySource(items, heading, options) {
  return runsOf(items, (item) => [item.actor, item.step, item.message, item.quote, item.source]).map((run) => {
    const [first] = run;
    return [
      heading.actor && first.actor !== heading.actor && h("p", { class: "small" }, h("b", {}, first.actor), " ", first.step && chip(clip(first.step, 60))),
      first.message !== heading.message && messageOf(first, options.full), sourceOf(first, options.full),
      changeRows(run.filter((item) => !item.op), options), run.filter((item) => item.op).map((write) => writeRow(write, options)),
    ];
  });
}

export const messageOf = ({ message }, full) => message && h("p", { class: "message" }, long(message, full ? FULL_CHARS : VALUE_CHARS));

export function sourceOf({ quote, source }, full) {
  const spoken = Array.isArray(source) && source.every((message) => typeof message?.content === "string");
  const whole = spoken ? source.map((message) => `${message.name ?? message.role}: ${message.content}`).join("\n") : source;
  const texts = (full ? [quote, whole !== quote ? whole : null] : [quote ?? whole]).filter((text) => text != null);
  return texts.map((text) => h("blockquote", {}, long(asText(text), full ? FULL_CHARS : VALUE_CHARS)));
}

/** `narrow` gives the URL's changes for one actor's commits, if the name is to be a link. */
export function byline(origin, narrow) {
  const merger = origin.merged_by && origin.merged_by !== origin.actor && `${word("merged")} ${origin.merged_by}`;
  const actor = h("b", {}, origin.actor);
  return h("span", { class: "byline" },
    narrow ? link(narrow(origin.actor), { title: `Only what ${origin.actor} did` }, actor) : actor, merger,
    origin.run && `in ${clip(origin.run, 60)}`, origin.step && chip(clip(origin.step, 60)), h("span", { class: "dim" }, `${when(origin.recorded_at)} · #${origin.seq}`));
}

export const notesOf = (notes = []) => notes.map((note) => h("p", { class: "note" }, note));

/** Tells two showings of a change apart. It leaves out commits and ids, which differ between dry runs. */
export const signature = ({ kind, fact, periods: times }) => JSON.stringify([kind, { ...fact, id: null }, times]);
