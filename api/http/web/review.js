// Proposals, to accept or reject.
import { changeRows } from "./changes.js";
import { empty, failure, fill, h } from "./dom.js";
import { go, link, place, post, read } from "./place.js";
import { claim, clip, periods, sourceOf, when } from "./words.js";

function clash({ ours, theirs }) {
  const side = (title, facts) => h("div", {}, h("h3", {}, title),
    facts.filter((fact) => fact.periods.length).map((fact) => h("p", {}, claim(fact), h("span", { class: "notes" }, periods(fact.periods)))));
  return h("div", { class: "clash" }, side("Now", ours), side("Proposed", theirs));
}

function card(proposal, mayDecide) {
  const { name, status, conflicts } = proposal, problem = h("div", {});
  const updates = proposal.updates.flatMap((update) => [...update.before, ...update.after]);
  const reason = h("input", { "aria-label": "Reason", placeholder: "A reason, if you like", "data-key": `reason ${name}` });
  const decide = (text, route, more, style) => h("button", {
    class: style, "data-key": `${text} ${name}`,
    onclick: () => post(route, { name, message: reason.value || null, ...more }).then(() => go({}, { replace: true }), (error) => fill(problem, failure(error))),
  }, text);
  const [first] = [...proposal.new, ...updates];
  return h("section", { class: "card" },
    h("div", { class: "bar" }, h("span", { class: "byline" }, h("b", {}, proposal.actor), h("span", { class: "dim" }, `${when(proposal.proposed_at)} · ${name}`))),
    proposal.message && h("p", {}, clip(proposal.message, 300)), first && sourceOf(first),
    proposal.new.length > 0 && [h("h3", {}, "New memories"), changeRows(proposal.new, name)],
    updates.length > 0 && [h("h3", {}, "Updates"), changeRows(updates, name)],
    conflicts.length > 0 && [h("p", { class: "failure" }, "The memory has changed here since this was proposed."), conflicts.map(clash)],
    problem,
    status !== "open" ? h("p", { class: "dim" }, `${status} by ${proposal.decided_by}, ${when(proposal.decided_at)}`, proposal.reason && `: ${proposal.reason}`)
      : mayDecide && h("div", { class: "bar decide" }, reason, decide("Reject", "reject"),
        conflicts.length ? decide("Accept over it", "accept", { resolve: "theirs" }, "primary") : decide("Accept", "accept", {}, "primary")));
}

export async function reviewView({ rights }) {
  const { decided } = place();
  const found = await read("proposals", { status: decided ? "any" : "open" });
  const shown = decided ? found.filter((proposal) => proposal.status !== "open").reverse() : found;
  return [
    h("div", { class: "bar summary" }, h("span", { class: "push" }),
      link({ decided: decided ? null : 1 }, { class: "button" }, decided ? "Show open proposals" : "Show past decisions")),
    shown.length ? shown.map((proposal) => card(proposal, ["write", "admin"].includes(rights)))
      : empty("Nothing to review", "What an agent proposes appears here."),
  ];
}
