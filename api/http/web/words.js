// How things are put: in plain words, or in Git's.
import { when } from "./times.js";

const WORDS = {
  changes: ["Changes", "Log"], net: ["Net change", "Diff"], log: ["Every moment", "Commits"],
  story: ["Story", "Blame"], scope: ["Memory", "Scope"], branch: ["Version", "Branch"],
  created: ["new memory", "created"], asserted: ["learned", "asserted"], updated: ["updated", "superseded"],
  invalidated: ["no longer true", "invalidated"], superseded: ["replaced", "superseded"],
  retracted: ["withdrawn", "retracted"], reconfirmed: ["said again", "reconfirmed"], reworded: ["reworded", "reconfirmed"],
  restored: ["back again", "created"], retroactive: ["backdated", "retroactive"],
  revert: ["Undo", "Revert"], restore: ["Go back to here", "Restore"], undone: ["undone", "reverted"],
  commit: ["moment", "commit"], merged: ["accepted by", "merged by"],
};
const LOST_BY = { end: "ended", retract: "never was true", correct: "corrected", revert: "by an undo", late_arrival: "by late news" };
const GAINED_BY = { retract: "what replaced it was withdrawn", correct: "by a correction", revert: "by an undo", late_arrival: "by late news" };

export const gitWords = () => localStorage.getItem("words") === "git";
export const word = (name) => WORDS[name][Number(gitWords())];
export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${n === 1 ? noun : `${noun.replace(/(?<![aeo])y$/, "ie")}s`}`;
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const isMessage = (fact) => fact.predicate == null && fact.object?.conversation != null;
export const valueOf = (fact) => (fact.object == null || isMessage(fact) ? fact.text : asText(fact.object));
export const relation = (fact) => (gitWords() ? fact.predicate : fact.predicate?.replaceAll("_", " ").toLowerCase());
export const isProposal = (branch) => Boolean(branch?.startsWith("proposal/"));
export const isLoss = ({ kind }) => ["invalidated", "superseded", "retracted"].includes(kind);
export const takesBack = ({ cause }) => ["revert", "retract"].includes(cause);

/** Why an event or a change came about. The same cause reads differently for a gain and a loss. */
export function causeOf(change) {
  const plain = (isLoss(change) ? LOST_BY : GAINED_BY)[change.cause];
  return plain && gitWords() ? `cause: ${change.cause.replace("_", " ")}` : plain;
}

export function periods(list, most = 2) {
  const shown = list.slice(-most).map(({ valid_from: from, valid_to: to }) => (
    [from && `from ${when(from)}`, to && `until ${when(to)}`].filter(Boolean).join(" ") || "always"));
  return shown.join(", ") + (list.length > most ? ` and ${count(list.length - most, "earlier period")}` : "");
}

/** Runs of commits, each given as its first and last: "#3, #7 to #9". */
export function commitRuns(runs, most = 8) {
  const shown = runs.slice(0, most).map(([first, last]) => (first === last ? `#${first}` : `#${first} to #${last}`));
  const rest = runs.slice(most).reduce((n, [first, last]) => n + last - first + 1, 0);
  return shown.join(", ") + (rest ? ` and ${number(rest)} more` : "");
}

/** The clocks at which a past view stands, as the server gives them. */
export function asKnown({ seq, recorded_at: recordedAt, valid_at: validAt }) {
  const known = seq ? `As known at #${seq}, ${when(recordedAt)}` : "As known before anything was recorded";
  return validAt && validAt !== recordedAt ? `${known}, about ${when(validAt)}.` : `${known}.`;
}

const AGES = { sources: "sources", ended: "ended facts", facts: "facts", reads: "recorded reads" };
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

/** A retention policy, whose ages are in seconds. */
export function agesText(ages) {
  return Object.entries(AGES).filter(([name]) => ages[name]).map(([name, what]) => {
    const [unit, size] = UNITS.find(([, seconds]) => ages[name] % seconds === 0) ?? ["second", 1];
    return `${what} for ${count(ages[name] / size, unit)}`;
  }).join(", ") || "everything";
}
