// One agent's commits in every scope, and undoing them all from one preview.
import { get } from "./api.js";
import { commitCard } from "./cards.js";
import { button, empty, field, form, h, push, whenLoaded } from "./dom.js";
import { ELSEWHERE, go, link, pager } from "./place.js";
import { preview } from "./preview.js";
import { reloadAll, resource } from "./resources.js";
import { when } from "./times.js";
import { clip, count, number, word } from "./words.js";

const BRANCHES = 10;

export function agentView({ at, address: { store }, zone, rights }) {
  const question = { store, actor: at.actor, since: at.since, until: at.until, after: at.page };
  const submit = (fields) => { go(fields); reloadAll(); };
  return [
    form({ class: "fields" }, submit, field("actor", "Agent", at.actor, "its name"),
      field("since", `From (${zone})`, at.since, "the start"), field("until", `Until (${zone})`, at.until, "now"), h("button", { class: "primary" }, "Show")),
    !at.actor ? empty("What has an agent done?", `Name one, to see its work in every ${word("scope").toLowerCase()} and to undo it.`)
      : whenLoaded(resource(["agent", store], { question }, async (signal) => ({ ...await get("view/agent", question, signal), question })), (found) => [
        summary(found, rights), found.scopes.map((trace) => traceView(trace, found)),
        !found.scopes.length && empty(`Nothing by ${found.question.actor}`, "Names are compared exactly."), pager(found.next, ["Back", "More"])]),
  ];
}

/** The undo ends where the list does, so an agent that is still writing cannot put it out of date. */
function summary({ question: { actor }, since, until, scopes, next }, rights) {
  const range = `${since ? `from ${when(since)} ` : ""}up to ${when(until)}`;
  const undo = () => preview({
    title: `${word("revert")} all by ${actor}, ${range}`, address: { scopes: "*" }, route: "revert-scopes", body: { by_actor: actor, since, until },
  });
  const doable = next != null || scopes.some((trace) => trace.live > 0);
  return h("div", { class: "bar callout" }, h("span", {}, h("b", {}, actor), `, ${range}. `, button("Refresh", reloadAll, { class: "inline" })), push(),
    doable && (rights === "admin" ? button(`${word("revert")} all of these`, undo)
      : h("span", { class: "dim small" }, "Undoing them all at once takes an admin's token.")));
}

function traceView({ scope, commits, live, latest, branches }, { question: { actor, store }, since, until }) {
  const there = { ...ELSEWHERE, view: null, net: null, scope, actor, from: since ?? 0, to: until };
  return h("section", { class: "trace", "data-key": scope },
    h("div", { class: "bar" }, h("h2", {}, scope),
      h("span", { class: "dim" }, count(commits, word("commit")), commits > live && `, ${number(commits - live)} ${word("undone")}`), push(),
      commits > 0 && link(there, {}, commits > latest.length ? `See all ${number(commits)}` : "Open")),
    latest.map((entry) => commitCard(entry, { address: { scope, store }, version: until, open: (fact) => ({ ...there, fact: fact.id, to: null }) })),
    branches.length > 0 && h("p", { class: "note" }, "Also on open branches and proposals: ",
      branches.slice(0, BRANCHES).map((branch, n) => [n > 0 && ", ", link({ ...there, branch }, {}, clip(branch, 60))]),
      branches.length > BRANCHES && ` and ${number(branches.length - BRANCHES)} more`));
}
