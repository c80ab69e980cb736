// The dialog that previews an undo or a merge, and then does exactly that.
//
// A job keeps the scope, branch and body that it was opened with, and confirming sends the effect
// that is on screen. The server refuses if the effect has become another, and gives the new one.
import { post, write } from "./api.js";
import { button, byId, failure, form, h, push } from "./dom.js";
import { ELSEWHERE, link } from "./place.js";
import { redraw, reloadAll } from "./resources.js";
import { factRow, notesOf, rowsBySource, signature } from "./rows.js";
import { commitRuns, count, number, word } from "./words.js";

const ROWS = 100;
let job = null, notice = null;

/**
 * `body` may be a promise. `address` is a scope and branch, or for a revert across scopes the
 * pattern as `scopes`. `instead` offers another way once the first preview has gone out of date,
 * and `done` hears of the outcome.
 */
export async function preview(given) {
  const mine = (job = { ...given, rows: ROWS, busy: "Working out what would change…" });
  redraw();
  try {
    mine.body = await given.body;
    mine.shown = await post(mine.route, mine.address, { ...mine.body, dry_run: true });
    mine.first = mine.shown;
  } catch (error) {
    mine.error = error;
  }
  mine.busy = null;
  redraw();
}

/** A write that is under way or in doubt stays on screen, since its answer is still owed. */
export function leavePreview({ always = false } = {}) {
  if (always || !job?.send) job = null;
  notice = null;
}

/** The report of an undo across scopes, which a cascade has beside its first commit. */
const across = (result) => result.cascade ?? (result.scopes && result);

const outcomesOf = (result, { scope }) => Object.entries(across(result)?.scopes ?? { [scope]: result });

async function confirm(mine, { message }) {
  if (mine.busy) return;
  const { shown, address } = mine;
  const effects = Object.fromEntries(outcomesOf(shown, address).map(([scope, outcome]) => [scope, outcome.effect]));
  mine.send ??= write(mine.route, address, { ...mine.body, ...(message && { message }), expect_effect: shown.scopes ? effects : shown.effect });
  Object.assign(mine, { busy: "Storing…", error: null });
  redraw();
  try {
    const result = await mine.send();
    notice = { result, address };
    if (job === mine) job = null;
    mine.done?.(result);
  } catch (error) {
    if (!error.transient) mine.send = null;
    if (error.preview) Object.assign(mine, { before: shown, shown: error.preview });
    else Object.assign(mine, { error, shown: error.transient ? shown : null });
    if (error.status !== 401) job ??= mine;
  }
  mine.busy = null;
  reloadAll();
  redraw();
  // A key that is still held down must not confirm what has not been read.
  if (job === mine) byId("dialog").querySelector("[data-key=Cancel]").focus();
}

function runsOfSeqs(seqs) {
  const runs = [];
  for (const seq of [...new Set(seqs)].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === seq - 1) runs.at(-1)[1] = seq;
    else runs.push([seq, seq]);
  }
  return runs;
}

/** One scope's part. `before` is what an earlier preview showed there, and `take` cuts lists to what fits. */
function outcomeView({ diff: { changes }, survivors, reverts, drops, notes }, before, take) {
  const seen = new Set(before?.map(signature)), still = new Set(changes.map(signature));
  const isNew = (change) => before != null && !seen.has(signature(change));
  const gone = take(before?.filter((change) => !still.has(signature(change))) ?? []);
  const marks = (change, losses) => [change, ...losses].some(isNew) && "not in the last preview";
  const shown = take([...changes.filter(isNew), ...changes.filter((change) => !isNew(change))]), staying = take(survivors);
  return [
    h("p", { class: "dim" }, reverts.length > 0 && `Undoes ${commitRuns(runsOfSeqs(reverts))}. `,
      drops.length > 0 && `Undoes ${count(drops.length, "write")} of ${commitRuns(runsOfSeqs(drops.map(([seq]) => seq)))}.`),
    notesOf(notes), rowsBySource(shown, {}, { full: true, marks }),
    gone.length > 0 && [h("h3", {}, "Was in the last preview, and would no longer happen"), h("div", { class: "gone" }, rowsBySource(gone, {}, {}))],
    staying.length > 0 && [h("h3", {}, "Stays, because it was also said elsewhere"),
      staying.map((each) => factRow(each.fact, {}, `by ${each.actors.join(", ")}`))],
  ];
}

function effectView(mine) {
  const { shown, before, address } = mine, outcomes = outcomesOf(shown, address), earlier = before && new Map(outcomesOf(before, address));
  const report = across(shown) ?? {};
  const changes = outcomes.reduce((n, [, outcome]) => n + outcome.diff.changes.length, 0), scopes = word("scope").toLowerCase();
  const dropped = [...earlier?.keys() ?? []].filter((scope) => !outcomes.some(([name]) => name === scope));
  let total = 0;
  const take = (list) => list.slice(0, Math.max(0, mine.rows - ((total += list.length) - list.length)));
  const parts = outcomes.map(([scope, outcome]) => [
    report.scopes && h("h3", { class: "scope" }, `${scope} · ${count(outcome.diff.changes.length, "change")}`),
    outcomeView(outcome, earlier && (earlier.get(scope)?.diff.changes ?? []), take)]);
  const branches = Object.entries(report.branches ?? {}).map(([scope, names]) => `${scope}: ${names.join(", ")}`);
  return [
    before && h("p", { class: "failure", role: "alert" }, "Nothing was stored: the effect has changed since the preview. This is what would happen now."),
    h("p", {}, `This would make ${count(changes, "change")}${report.scopes ? ` in ${count(outcomes.length, scopes)}` : ""}. It is recorded, and can be undone in turn.`),
    h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "What would change" },
      notesOf([
        ...report.notes ?? [],
        report.already?.length > 0 && `Already undone in ${report.already.join(", ")}.`,
        dropped.length > 0 && `Nothing is left to undo in ${dropped.join(", ")}.`,
        branches.length > 0 && `These open branches and proposals have such commits too, and are left as they are. ${branches.join("; ")}.`,
      ].filter(Boolean)), parts),
    total > mine.rows && h("p", { class: "note" }, `Showing ${number(mine.rows)} of ${count(total, "row")}. `,
      button("Show more", () => { mine.rows *= 10; redraw(); }, { class: "inline" })),
  ];
}

export function previewDialog() {
  const mine = job, close = () => { if (job === mine) job = null; redraw(); };
  if (!mine) return h("dialog", { id: "dialog" });
  const { title, address, shown, busy, error, send } = mine, instead = mine.before && mine.instead?.(mine.first);
  const doable = shown && outcomesOf(shown, address).length > 0;
  return h("dialog", { id: "dialog", "aria-labelledby": "dialog-title", "data-wanted": true, oncancel: close, onclose: ({ target }) => target.open || close() },
    h("h2", { id: "dialog-title" }, title),
    h("p", { class: "dim target" }, address.scopes ? `On main, in every ${word("scope").toLowerCase()} that you may see`
      : [`${word("scope")} `, h("b", {}, address.scope), `, ${word("branch").toLowerCase()} `, h("b", {}, address.branch ?? "main")]),
    shown && effectView(mine), failure(error), busy && h("p", { class: "dim", role: "status" }, busy),
    form({ class: "bar decide" }, (fields) => doable && confirm(mine, fields),
      doable ? h("input", { name: "message", value: mine.body.message, "aria-label": "Reason", placeholder: "A reason, if you like", autocomplete: "off", readonly: Boolean(send) }) : push(),
      button(send ? "Close" : "Cancel", close, { "data-key": "Cancel", autofocus: true }),
      !shown && !busy && button("Preview again", () => preview({ ...mine, error: null, before: null })),
      instead && !send && button(instead.text, instead.act),
      doable && h("button", { class: "primary", "data-key": "Confirm", disabled: Boolean(busy) }, send && !busy ? "Send again" : "Confirm")));
}

/** Says what the last confirmed preview stored. */
export function noticeView() {
  if (!notice) return h("div", { id: "notice", role: "status" });
  const { result, address } = notice, outcomes = outcomesOf(result, address), there = { ...ELSEWHERE, ...address, actor: null, net: null };
  const said = across(result) ? `Undone in ${count(outcomes.length, word("scope").toLowerCase())}, under the step ${result.step}.`
    : result.proposal ? ["Proposed, and waiting for ", link({ ...there, view: "review" }, {}, "review"), "."]
      : ["Stored in ", h("b", {}, address.scope), " as ", link({ ...there, view: null, from: result.seq - 1, to: result.seq }, {}, `#${result.seq}`), "."];
  return h("div", { id: "notice", role: "status" },
    h("div", {}, h("p", {}, said), notesOf([...new Set([...outcomes.flatMap(([, outcome]) => outcome.notes), ...across(result)?.notes ?? []])])),
    button("✕", () => { notice = null; redraw(); }, { class: "quiet", "aria-label": "Dismiss" }));
}
