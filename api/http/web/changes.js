// The diff, commit by commit, and undoing behind a preview.
import { byId, empty, failure, fill, h } from "./dom.js";
import { go, link, place, post, read } from "./place.js";
import { byline, cause, claim, clip, count, periods, sourceOf, valueOf, word } from "./words.js";

const PAGE = 100;

export function row(kind, fact, notes, was, on = null) {
  const chosen = place().fact === fact.id;
  return link({ fact: fact.id, on }, { class: `row ${kind}`, "data-key": `${kind} ${fact.id}`, "aria-current": chosen && "true" },
    h("span", { class: "badge" }, kind === "active" ? fact.status : word(kind)),
    h("span", {}, claim(fact, was), h("span", { class: "notes" }, notes)));
}

/** A fact that took the place of others is one row, with them. `on` is their branch, if another. */
export function changeRows(changes, on) {
  const gained = new Set(changes.filter((c) => c.kind !== "invalidated").map((c) => c.fact_id));
  const absorbed = (c) => c.kind === "invalidated" && gained.has(c.by?.id);
  return changes.filter((c) => !absorbed(c)).map((change) => {
    const replaced = change.kind === "invalidated" ? [] : changes.filter((c) => absorbed(c) && c.by.id === change.fact_id);
    const was = [...new Map(replaced.map((c) => [c.fact_id, c.fact])).values()];
    const back = change.kind === "created" && ["revert", "retract"].includes(change.cause);
    const notes = [
      periods(change.periods), cause(change.cause), change.previous_text && `was “${clip(change.previous_text, 120)}”`,
      change.kind === "invalidated" && change.by && `replaced by ${clip(valueOf(change.by), 60)}`,
      change.only_at_start && "only on the other side",
    ].filter(Boolean).join(" · ");
    return row(was.length || change.previous_text ? "updated" : back ? "restored" : change.kind, change.fact, [
      notes, change.retroactive && h("span", { class: "chip warn" }, word("retroactive")),
      change.inferred && h("span", { class: "chip warn" }, `inferred: ${change.inferred}`),
    ], was, on);
  });
}

function groups(changes, keyOf) {
  const found = [];
  for (const change of changes) {
    if (found.length && keyOf(found.at(-1)[0]) === keyOf(change)) found.at(-1).push(change);
    else found.push([change]);
  }
  return found;
}

function commitCard(changes, mayUndo) {
  const [first] = changes;
  const action = (name, body) => h("button", { class: "quiet", "data-key": `${name} ${first.seq}`, onclick: () => preview(name, body) }, word(name));
  return h("section", { class: "card" },
    h("div", { class: "bar" }, byline(first), h("span", { class: "push" }),
      mayUndo && !first.only_at_start && [action("revert", { points: [first.seq] }), action("restore", { point: first.seq })]),
    first.message && h("p", {}, clip(first.message, 300)),
    groups(changes, (c) => JSON.stringify([c.quote, c.source])).map((same) => [sourceOf(same[0]), changeRows(same)]));
}

export async function changesView({ from, to, rights, parent }) {
  const { offset = 0, against } = place();
  const page = await read("view/diff", { from: against ? `branch:${against}` : `#${from}`, to: `#${to}`, offset, limit: PAGE });
  const total = Object.values(page.counts).reduce((a, b) => a + b, 0);
  const turn = (text, at) => link({ offset: at || null }, { class: "button" }, text);
  return [
    h("div", { class: "bar summary" },
      Object.entries(page.counts).map(([kind, n]) => h("span", { class: `tally ${kind}` }, h("b", {}, n.toLocaleString("en")), " ", n === 1 ? word(kind) : word(kind).replace("memory", "memories"))),
      h("span", { class: "push" }),
      parent && link({ against: against ? null : parent }, { class: "button" }, against ? "Show the window" : `Compare with ${parent}`)),
    total ? groups(page.changes, (c) => `${c.seq} ${c.actor} ${c.only_at_start}`).map((group) => commitCard(group, rights !== "read"))
      : empty("Nothing changed here", "Move the handles above, or pick a bar."),
    total > PAGE && h("nav", { class: "bar", "aria-label": "Pages" },
      offset > 0 && turn("Newer", Math.max(0, offset - PAGE)),
      h("span", { class: "dim" }, `${Number(offset) + 1} to ${Math.min(total, Number(offset) + PAGE)} of ${total.toLocaleString("en")}`),
      Number(offset) + PAGE < total && turn("Older", Number(offset) + PAGE)),
  ];
}

/** The commit is made only if the head is still the one that was previewed. */
async function preview(name, body) {
  const dialog = byId("dialog"), title = h("h2", { id: "dialog-title" }, `${word(name)} #${body.point ?? body.points}`);
  const cancel = h("button", { onclick: () => dialog.close() }, "Cancel");
  const show = (...content) => fill(dialog, title, content);
  dialog.setAttribute("aria-labelledby", title.id);
  show(h("p", { class: "dim" }, "Working out what would change…"), cancel);
  dialog.showModal();
  try {
    const { diff, survivors, seq } = await post(name, { ...body, dry_run: true });
    const confirm = async (event) => {
      event.target.disabled = true;
      try {
        const done = await post(name, { ...body, expect_head: seq - 1 });
        dialog.close();
        go({ from: null, to: null, offset: null, view: done.proposal ? "review" : null });
      } catch (error) {
        show(failure(error), cancel);
      }
    };
    show(
      h("p", {}, `This would make ${count(diff.changes.length, "change")}. It is recorded, and can be undone in turn.`),
      h("div", { class: "scroll" }, h("div", { inert: true }, changeRows(diff.changes.slice(0, PAGE)),
        survivors.length > 0 && h("h3", {}, "Stays, because it was also said elsewhere"),
        survivors.slice(0, PAGE).map((each) => row("active", each.fact, `by ${each.actors.join(", ")}`)))),
      h("div", { class: "bar" }, h("span", { class: "push" }), cancel, h("button", { class: "primary", onclick: confirm }, "Confirm")));
    cancel.focus();
  } catch (error) {
    show(failure(error), cancel);
  }
}
