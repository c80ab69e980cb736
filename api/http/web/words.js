// How things are put: in plain words, or in Git's.
import { h } from "./dom.js";

const WORDS = {
  changes: ["Changes", "Diff"], story: ["Story", "Blame"], scope: ["Memory", "Scope"], branch: ["Version", "Branch"],
  created: ["new memory", "created"], asserted: ["learned", "asserted"], updated: ["updated", "superseded"],
  invalidated: ["no longer true", "invalidated"], superseded: ["replaced", "superseded"],
  retracted: ["withdrawn", "retracted"], reconfirmed: ["said again", "reconfirmed"],
  restored: ["back again", "created"],
  retroactive: ["backdated", "retroactive"], revert: ["Undo", "Revert"], restore: ["Go back to here", "Restore"],
  commit: ["moment", "commit"], merged: ["accepted by", "merged by"],
};
const CAUSES = { end: "ended", retract: "never was true", correct: "corrected", revert: "by an undo", late_arrival: "by late news" };

export const gitWords = () => localStorage.getItem("words") === "git";
export const word = (name) => WORDS[name][Number(gitWords())];
export const cause = (name) => (gitWords() && name in CAUSES ? name.replace("_", " ") : CAUSES[name]);
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const when = (time) => time.slice(0, 19).replace("T", " ").replace(" 00:00:00", "");
export const isMessage = (fact) => fact.predicate == null && fact.object?.conversation != null;
export const valueOf = (fact) => (fact.object == null || isMessage(fact) ? fact.text : asText(fact.object));
export const relation = (fact) => (gitWords() ? fact.predicate : fact.predicate?.replaceAll("_", " ").toLowerCase());

export function periods(list) {
  const shown = list.slice(-2).map(({ valid_from: from, valid_to: to }) => (
    [from && `from ${when(from)}`, to && `until ${when(to)}`].filter(Boolean).join(" ") || "always"));
  return shown.join(", ") + (list.length > 2 ? ` and ${count(list.length - 2, "earlier period")}` : "");
}

export function claim(fact, was = []) {
  return h("span", { class: "claim" },
    fact.subject && [h("b", {}, clip(fact.subject, 120)), " "],
    fact.predicate && [h("span", { class: "relation" }, clip(relation(fact), 80)), " "],
    was.map((old) => [h("del", {}, clip(valueOf(old), 120)), h("span", { class: "dim" }, " → ")]),
    h("span", {}, clip(valueOf(fact), 300)));
}

export function sourceOf({ quote, source }, most = 280) {
  const spoken = Array.isArray(source) && source.every((m) => typeof m?.content === "string");
  const text = quote ?? (spoken ? source.map((m) => `${m.name ?? m.role}: ${m.content}`).join("\n") : source);
  return text != null && h("blockquote", {}, clip(asText(text), most));
}

export function byline(origin) {
  const merger = origin.merged_by && origin.merged_by !== origin.actor && `, ${word("merged")} ${origin.merged_by}`;
  return h("span", { class: "byline" },
    h("b", {}, origin.actor), merger, origin.step && h("span", { class: "chip" }, clip(origin.step, 60)),
    h("span", { class: "dim" }, `${when(origin.recorded_at)} · #${origin.seq}`));
}
