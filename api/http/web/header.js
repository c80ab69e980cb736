// The top of the page: where you are, who you are, and what is special about this place.
import { button, failure, form, h, push } from "./dom.js";
import { ELSEWHERE, go, link } from "./place.js";
import { isOffline, redraw } from "./resources.js";
import { when } from "./times.js";
import { agesText, clip, gitWords, isProposal, word } from "./words.js";

function picker(id, label, options, value, choose) {
  return h("label", { class: "picker", "data-key": id }, h("span", {}, label),
    h("select", { id, value, onchange: (event) => choose(event.target.value) },
      [...options, ...(options.some(([name]) => name === value) ? [] : [[value, clip(value, 60)]])]
        .map(([name, text]) => h("option", { "data-key": name, value: name }, text))));
}

function signOut() {
  sessionStorage.removeItem("token");
  location.reload();
}

export function headerView({ at, session, scopes, branches, waiting, view, state }) {
  const tab = (name, ...text) => link({ view: name === "changes" ? null : name, fact: null, on: null }, { id: `tab-${name}`, "aria-current": view === name && "page" }, text);
  const toggle = (text, pressed, setting, value) => button(text, () => { localStorage.setItem(setting, value); redraw(); }, { class: "quiet", "aria-pressed": String(pressed) });
  const dark = document.documentElement.dataset.theme === "dark", live = Boolean(state) && !isOffline();
  const named = (name, note) => [name, clip(name, 60) + (note ? ` (${note})` : "")];
  return h("header", { id: "top" },
    h("a", { class: "brand", href: "/" }, h("img", { src: "/web/icon.svg", alt: "" }), "everwas"),
    h("div", { class: "bar pickers" },
      session.stores.length > 0 && picker("store", "Store", [["", "This ledger"], ...session.stores.map(({ name }) => named(name))], at.store ?? "",
        (store) => go({ ...ELSEWHERE, scope: null, store })),
      at.scope && [
        picker("scope", word("scope"), scopes.map((each) => named(each.name)), at.scope, (scope) => go({ ...ELSEWHERE, scope })),
        picker("branch", word("branch"), branches.map((each) => named(each.name, each.status !== "open" && each.status)), at.branch ?? "main",
          (branch) => go({ ...ELSEWHERE, branch }))]),
    at.scope && h("nav", { "aria-label": "Views" }, tab("changes", word("changes")), tab("search", "Search"),
      tab("review", "Review", waiting > 0 && h("span", { class: "count" }, String(waiting))), tab("agent", "Agents")),
    push(),
    h("div", { class: "bar settings" },
      (state || isOffline()) && h("span", { class: `live${live ? " on" : ""}`, role: "status" }, live ? "live" : "offline"),
      toggle("Git words", gitWords(), "words", gitWords() ? "plain" : "git"), toggle("Dark", dark, "theme", dark ? "light" : "dark"),
      h("a", { class: "button quiet", href: "/docs" }, "API")),
    h("div", { class: "bar who" }, h("span", {}, h("b", {}, clip(session.actor, 40)), " ", h("span", { class: "dim" }, session.signed_in ? session.rights : "no token")),
      session.signed_in && button("Sign out", signOut, { class: "quiet" })));
}

function retentionState({ holds, retention: { error, applied_at: appliedAt } }) {
  if (holds.length > 0) return "The hold suspends this policy.";
  if (error) return `The last attempt to erase what is older failed: ${error}`;
  return appliedAt ? `What was older was last erased on ${when(appliedAt)}.` : "What is older waits for a worker that may erase.";
}

export function bannerView({ at, scopes, state }) {
  const scope = scopes.find((each) => each.name === at.scope), lacks = scope?.cannot_tell.map((note) => `${note}. `);
  const closed = { merged: isProposal(at.branch) ? "accepted" : "merged", discarded: isProposal(at.branch) ? "rejected" : "discarded" }[state?.closed];
  const line = (title, ...text) => h("p", {}, h("b", {}, title), " ", text);
  return h("div", { id: "banner", role: "status" },
    at.store ? line("Another store, read-only, as it was when the server started.", lacks)
      : scope?.imported_at && line(`Imported${scope.imported_from ? ` from ${scope.imported_from}` : ""} on ${when(scope.imported_at)}.`,
        "Times before that are as the import stated them. ", lacks),
    state?.holds.map((hold) => line(`Under the hold ${clip(hold.name, 80)}.`,
      `Nothing here can be erased. Placed by ${clip(hold.actor, 40)} on ${when(hold.placed_at)}`, hold.message ? `: ${clip(hold.message, 200)}` : ".")),
    state?.retention && line(`Keeps ${agesText(state.retention)}.`, retentionState(state)),
    closed ? line(`${at.branch} was ${closed}, and is closed.`, "It can only be read.")
      : isProposal(at.branch) && line(`${at.branch} is not accepted yet.`, "What it adds holds nowhere else."));
}

/** `refusal` is the server's answer to the token that was last tried, if there was one. */
export function signInView(refusal, submit) {
  return h("main", { id: "sign-in" }, form({ class: "card sign-in" }, ({ token }) => submit(token.replace(/[^!-~]/g, "?")),
    h("h2", {}, "This server needs a token"),
    h("p", { class: "dim" }, "Make one with ", h("code", {}, "everwas token create"), ". It is kept until you sign out or close this tab."),
    failure(refusal && { message: "That token is unknown here, or has been revoked." }),
    h("label", {}, h("span", {}, "Token"), h("input", { name: "token", type: "password", required: true })), h("button", { class: "primary" }, "Open")));
}
