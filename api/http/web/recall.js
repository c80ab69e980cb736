// What was known at a time: searched, or listed.
import { row } from "./changes.js";
import { empty, h } from "./dom.js";
import { go, link, place, read } from "./place.js";
import { periods } from "./words.js";

const PAGE = 100;

export async function recallView({ to, head }) {
  const { query, as_of: asOf, valid_at: validAt, subject, offset = 0 } = place();
  const clocks = { as_of: asOf || (to < head ? `#${to}` : null), valid_at: validAt, subject };
  const field = (name, label, value, placeholder) => h("label", { class: name }, label, h("input", { id: name, name, value, placeholder }));
  const submit = (event) => {
    event.preventDefault();
    go({ ...Object.fromEntries(new FormData(event.target)), offset: null });
  };
  const form = h("form", { class: "search", role: "search", onsubmit: submit },
    field("query", "Search", query, "Who does Alice report to?"), field("subject", "About", subject, "anyone"),
    field("as_of", "As known on", asOf, to < head ? `#${to}` : "now"), field("valid_at", "True on", validAt, "the same day"),
    h("button", { class: "primary" }, "Search"));
  try {
    const found = query ? await read("search", { ...clocks, query, limit: 30 }) : null;
    const facts = found?.hits.map((hit) => hit.fact) ?? await read("facts", { ...clocks, offset, limit: PAGE });
    return [
      form, found?.notes.map((note) => h("p", { class: "dim small" }, note)),
      facts.length ? h("section", { class: "card" }, facts.map((fact) => row("active", fact, periods(fact.periods))))
        : empty("Nothing found", "Try other words, or another time."),
      !found && facts.length === PAGE && link({ offset: Number(offset) + PAGE }, { class: "button" }, "More"),
    ];
  } catch (error) {
    return [form, h("p", { class: "failure", role: "alert" }, error.message)];
  }
}
