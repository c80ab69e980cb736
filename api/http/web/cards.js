// One commit of the log as a card.
import { get } from "./api.js";
import { button, chip, failure, h, push } from "./dom.js";
import { local, redraw, resource } from "./resources.js";
import { byline, messageOf, rowsBySource, sourceOf } from "./rows.js";
import { agesText, commitRuns, count, isProposal, number, word } from "./words.js";

/** What a commit did apart from its writes. */
function deeds({ commit, reverts, drops, erases }) {
  const { declares, holds, releases, retains } = commit.basis ?? {};
  return [
    commit.merges && `${isProposal(commit.merges) ? "Accepted" : "Merged"} ${commit.merges}.`,
    reverts.length > 0 && `Undid ${commitRuns(reverts)}.`,
    drops > 0 && `Undid ${count(drops, "single write")}.`,
    commit.closes && `Closed this ${word("branch").toLowerCase()} as ${commit.closes}.`,
    erases > 0 && `Erased ${count(erases, "item")} for good.`,
    holds && `Placed the hold ${holds}.`,
    releases && `Released the hold ${releases}.`,
    retains && `Set the policy to keep ${agesText(retains)}.`,
    ...commit.aliases.map(({ name, others }) => `Made ${[name, ...others].join(", ")} one, under the name ${name}.`),
    declares && `Declared ${declares.name}, with ${declares.exclusive ? "one value" : "many values"} at a time`
      + `${declares.aliases.length ? `, also spelled ${declares.aliases.join(", ")}` : ""}.`,
  ].filter(Boolean).join(" ");
}

/** The entry as it was given, or with more of its rows once someone has asked for them. */
function withMoreRows(entry, address, version) {
  const { seq, hash } = entry.commit, wanted = local(["rows wanted", address, hash], () => ({ rows: 0 }));
  const more = wanted.rows > 0 && resource(["rows", address, hash], { question: wanted.rows, version },
    (signal) => get("view/log", { ...address, from: `#${seq - 1}`, to: `#${seq}`, rows: wanted.rows }, signal));
  const showMore = () => { wanted.rows = Math.max(200, wanted.rows * 2); redraw(); };
  return { ...(more.data?.entries[0] ?? entry), showMore, error: more.error, loading: more.stale };
}

/** `end` is the last commit of the window, `actions` gives the card's buttons, and the rest is for its rows. */
export function commitCard(given, { address, version, end = Infinity, actions, narrow, open }) {
  const entry = withMoreRows(given, address, version), { commit } = entry;
  const undone = (seq) => `${word("undone")}${seq > end ? " later," : ""} by #${seq}`;
  const changes = entry.rows.map(({ event, previous, undone_by: undoneBy }) => ({ ...event, previous, undone_by: undoneBy }));
  const items = [...changes, ...entry.idle].sort((a, b) => (a.op ? a.n : a.write ?? 0) - (b.op ? b.n : b.write ?? 0));
  const marks = (change) => entry.undone_by == null && change.undone_by != null && undone(change.undone_by);
  return h("section", { class: `card${entry.undone_by ? " undone" : ""}`, "data-key": `commit ${commit.seq}` },
    h("div", { class: "bar" }, byline(commit, narrow), commit.imported_at && chip("imported"),
      entry.undone_by && chip(undone(entry.undone_by), "warn"), entry.partly_undone_by && chip(`partly ${undone(entry.partly_undone_by)}`, "warn"),
      push(), h("span", { class: "actions" }, actions?.(entry))),
    messageOf(commit), h("p", { class: "dim" }, deeds(entry) || (!items.length && "Changed no facts.")),
    !items.length && sourceOf(commit), rowsBySource(items, commit, { open, marks, note: "changed nothing" }),
    failure(entry.error),
    !entry.complete && h("p", { class: "dim small" }, `Showing ${number(entry.rows.length)} of ${count(entry.events, "event")}, from ${count(entry.writes, "write")}. `,
      button("Show more", entry.showMore, { class: "inline", "aria-busy": entry.loading && "true" })));
}
