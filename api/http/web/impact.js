// What came of a fact: a graph from its source, through the facts that rest on it, to the runs that saw them.
import { button, h, whenLoaded } from "./dom.js";
import { ELSEWHERE, link } from "./place.js";
import { preview } from "./preview.js";
import { notesOf } from "./rows.js";
import { when } from "./times.js";
import { asText, clip, count, isMessage, number, relation, valueOf } from "./words.js";

const WIDTH = 440, ROW = 44, INDENT = 20, DEEPEST = 7;

const inWords = (fact) => (fact.object == null || isMessage(fact) ? fact.text : [fact.subject, relation(fact), valueOf(fact)].filter(Boolean).join(" · "));

/** A link to a fact in any scope. */
export const toFactIn = (scope, id, here, attributes, ...children) => link(
  { ...(scope !== here && { ...ELSEWHERE, scope, actor: null }), fact: id, today: null }, attributes, children);

function nodeOf({ depth, scope, fact_id: id, fact, link: by, read, more_runs: more }) {
  if (read) return { depth, style: "run", text: `${read.actor} in ${read.run}`, about: `was shown it, ${when(read.at)}${more ? `; so were ${number(more)} more` : ""}` };
  const status = fact && fact.status !== "active" && fact.status;
  return {
    depth, scope, id: fact && id, style: `${by?.kind ?? "centre"}${status ? " over" : ""}`, text: fact ? inWords(fact) : "[erased]",
    about: [by && `${by.kind}, by ${by.actor}`, scope, status].filter(Boolean).join(" · "),
  };
}

function picture(rows, origin, here) {
  const words = origin?.quote ?? origin?.source;
  const source = origin && { depth: -1, style: "source", text: words == null ? origin.actor : `“${asText(words)}”`, about: `${origin.actor} said so in #${origin.seq}` };
  const nodes = [source, ...rows.map(nodeOf)].filter(Boolean), lastAt = new Map();
  const xOf = (depth) => 1 + Math.min(depth + Boolean(source), DEEPEST) * INDENT;
  const drawn = nodes.map((node, n) => {
    const x = xOf(node.depth), y = n * ROW + 13, room = WIDTH - x, text = clip(node.text, Math.floor(room / 7.2) - 2);
    const above = lastAt.get(node.depth - 1), trunk = xOf(node.depth - 1) + 10;
    lastAt.set(node.depth, y);
    const shape = h("g", { class: `node ${node.style}` }, h("title", {}, `${clip(node.text, 300)} (${node.about})`),
      h("rect", { x, y: y - 12, width: Math.min(room - 1, text.length * (node.depth ? 6.8 : 7.6) + 22), height: 24, rx: node.style === "run" ? 4 : 12 }),
      h("text", { x: x + 11, y: y + 4 }, text), h("text", { class: "tick", x: x + 18, y: y + 25 }, clip(node.about, Math.floor(room / 5.9) - 3)));
    return [above != null && [h("path", { d: `M${trunk} ${above + 12} V${y - 8}` }), h("path", { class: node.style, d: `M${trunk} ${y - 8} q0 8 8 8 H${x}` })],
      node.id && node.depth > 0 ? toFactIn(node.scope, node.id, here, { "aria-label": clip(node.text, 200) }, shape) : shape];
  });
  return h("svg", { class: "picture graph impact", viewBox: `0 0 ${WIDTH} ${nodes.length * ROW}`, role: "group", "aria-label": "What came of this" },
    drawn.map(([edge]) => edge), drawn.map(([, shape]) => shape));
}

/** An impact is always today's, and is not loaded again at each commit, since it can be large. */
export function impactSection({ fact, events }, { address, past, mayDecide, once }) {
  const takeBack = (text, cascade, style) => button(text, () => preview({
    title: `Retract ${clip(inWords(fact), 80)}, with all that ${cascade === "derived" ? "was derived from" : "came of"} it`,
    address, route: "retract", body: { fact: fact.id, cascade },
  }), { class: style });
  return whenLoaded(once("impact", "view/impact", { fact: fact.id }), (found) => found.rows.length > 1 && [
    h("h3", {}, past ? "What has come of it, up to today" : "What came of it"),
    h("p", { class: "dim" }, `${count(found.derived, "fact")} derived, ${number(found.exposed)} more exposed, and ${count(found.runs, "run")} told.`),
    picture(found.rows, events.find(({ kind }) => kind === "asserted"), address.scope),
    notesOf([found.has_more && "This is the start of it. `everwas impact` prints the rest.", ...found.notes].filter(Boolean)),
    h("p", { class: "dim" }, "Text that was copied outside a run cannot be seen."),
    mayDecide && h("div", { class: "bar" }, takeBack("Take it all back", "exposed", "primary"), found.derived > 0 && takeBack("Only what was derived", "derived")),
  ]);
}
