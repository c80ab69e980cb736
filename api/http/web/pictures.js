// Two drawings: a slot on both clocks, and the graph around a subject.
import { h } from "./dom.js";
import { link } from "./place.js";
import { partsOf, when } from "./times.js";
import { asText, clip, isMessage, periods, relation, valueOf } from "./words.js";

const WIDTH = 440;

const toFact = (fact, ...children) => link({ fact: fact.id }, { "aria-label": clip(fact.text, 200) }, children);

/** Times get equal room in their order, or a correction made in seconds would be invisible. */
function axis(times, from, to) {
  const order = [...new Set(times.filter(Boolean))].sort(), ranks = new Map(order.map((time, n) => [time, n]));
  const at = (time, unbounded) => from + ((to - from) * (time ? ranks.get(time) : unbounded * order.length)) / order.length;
  const ticks = order.filter((_, n) => n % Math.ceil(order.length / 4) === 0), parts = ticks.map(partsOf);
  const oneDay = ticks.length > 1 && parts.every(({ day }) => day === parts[0].day);
  const zones = [...new Set(parts.map(({ zone }) => zone))].join(" or ");
  return { at, ticks, label: (time) => partsOf(time)[oneDay ? "clock" : "day"], unit: oneDay ? `${parts[0].day} ${zones}` : zones };
}

export function clocksPicture({ facts, rectangles }, chosen) {
  const left = 84, bottom = 190, byId = new Map(facts.map((fact, n) => [fact.id, { fact, hue: n % 6 }]));
  const x = axis(rectangles.flatMap((r) => [r.valid.valid_from, r.valid.valid_to]), left, WIDTH - 2);
  const y = axis(rectangles.flatMap((r) => [r.known_from, r.known_to]), bottom, 20);
  const boxes = rectangles.map(({ fact: id, valid, known_from: from, known_to: to }) => {
    const { fact, hue } = byId.get(id), x1 = x.at(valid.valid_from, 0), top = y.at(to, 1);
    const width = x.at(valid.valid_to, 1) - x1, height = y.at(from, 0) - top;
    return toFact(fact,
      h("title", {}, `${clip(valueOf(fact), 200)}: true ${periods([valid])}; believed ${periods([{ valid_from: from, valid_to: to }])}`),
      h("rect", { class: `hue${hue}${id === chosen ? " chosen" : ""}`, x: x1, y: top, width, height }),
      width > 34 && height > 15 && h("text", { x: x1 + 6, y: top + height / 2 + 4 }, clip(valueOf(fact), Math.floor(width / 7.5) - 1)));
  });
  return h("svg", { class: "picture clocks", viewBox: `0 0 ${WIDTH} 228`, role: "group", "aria-label": "When each value was true, against when that was believed" },
    boxes,
    x.ticks.map((time) => h("text", { class: "tick", x: x.at(time), y: bottom + 15 }, h("title", {}, when(time)), x.label(time))),
    y.ticks.map((time) => h("text", { class: "tick", x: left - 6, y: y.at(time) + 3, "text-anchor": "end" }, h("title", {}, when(time)), y.label(time))),
    h("text", { class: "tick name", x: WIDTH, y: 225, "text-anchor": "end" }, `true in the world → (${x.unit}, not to scale)`),
    h("text", { class: "tick name", x: 0, y: 11 }, `↑ believed (${y.unit})`));
}

export function graphPicture(subject, outgoing, incoming, chosen) {
  const out = outgoing.filter((fact) => !isMessage(fact)).slice(0, 12), into = incoming.slice(0, 6);
  const height = Math.max(out.length, into.length, 1) * 34 + 6, middle = into.length ? 190 : 54;
  const node = (x, y, text, style, most) => {
    const shown = clip(text, most), width = shown.length * (style === "centre" ? 7.6 : 6.6) + 16;
    return h("g", { class: `node ${style}` }, h("rect", { x, y: y - 12, width, height: 24, rx: 12 }), h("text", { x: x + width / 2, y: y + 4, "text-anchor": "middle" }, shown));
  };
  const edge = (fact, n, all, inward) => {
    const y = (height * (n + 0.5)) / all.length, end = inward ? 20 : WIDTH - 132, bend = middle + (inward ? -30 : 30);
    return toFact(fact, h("title", {}, fact.text),
      h("path", { d: `M${middle} ${height / 2} C${bend} ${height / 2} ${middle} ${y} ${bend + (inward ? -14 : 14)} ${y} H${end}` }),
      !inward && h("text", { class: "tick", x: end - 6, y: y - 5, "text-anchor": "end" }, clip(relation(fact) ?? "", into.length ? 12 : 28)),
      node(inward ? 1 : end, y, inward ? asText(fact.subject ?? fact.text) : valueOf(fact), fact.id === chosen ? "chosen" : "", 17));
  };
  return h("svg", { class: "picture graph", viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": `What holds about ${subject}` },
    out.map((fact, n) => edge(fact, n, out, false)), into.map((fact, n) => edge(fact, n, into, true)),
    node(Math.max(1, middle - Math.min(subject.length, 13) * 3.8 - 8), height / 2, subject, "centre", 13));
}
