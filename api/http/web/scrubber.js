// The timeline: a bar for each run of commits, and two handles that pick the window.
import { fill, h, svg } from "./dom.js";
import { go } from "./place.js";
import { count, when, word } from "./words.js";

export function drawScrubber(element, bars, from, to) {
  const head = bars.at(-1)?.seq ?? 0;
  if (!head) return fill(element);
  const total = (bar) => bar.created + bar.reconfirmed + bar.invalidated;
  const most = Math.log1p(Math.max(1, ...bars.map(total)));
  const drawn = bars.map((bar, n) => {
    const start = bars[n - 1]?.seq ?? 0, width = bar.seq - start;
    const height = 6 + (94 * Math.log1p(total(bar))) / most;
    const thick = Math.min(width * 0.76, head / 70);
    let top = 100;
    const parts = ["created", "reconfirmed", "invalidated"].map((kind) => {
      const part = total(bar) ? (height * bar[kind]) / total(bar) : 6 * (kind === "reconfirmed");
      return svg("rect", { class: kind, x: start + (width - thick) / 2, width: thick, y: (top -= part), height: part });
    });
    return svg("g", { onclick: () => go({ from: start, to: bar.seq === head ? null : bar.seq }) },
      svg("title", {}, `#${bar.seq} ${bar.step ?? ""} ${when(bar.recorded_at)}: ${count(total(bar), "event")}`),
      svg("rect", { class: "target", x: start, width, y: 0, height: 100 }), parts);
  });
  const timeOf = (seq) => (seq ? when(bars.find((bar) => bar.seq >= seq).recorded_at) : "the start");
  const shade = svg("rect", { class: "window", y: 0, height: 100 });
  const caption = h("span", {});
  const handle = (id, label, value) => h("input", {
    id, type: "range", min: 0, max: head, value, "aria-label": label, oninput: show,
    onchange: () => {
      const [start, end] = ends();
      go({ from: start, to: end === head ? null : end }, { replace: true });
    },
  });
  const handles = [handle("from", "Start of the window", from), handle("to", "End of the window", to)];
  const ends = () => handles.map((input) => Number(input.value)).sort((a, b) => a - b);

  function show() {
    const [start, end] = ends();
    shade.setAttribute("x", start);
    shade.setAttribute("width", end - start);
    drawn.forEach((group, n) => group.classList.toggle("outside", bars[n].seq <= start || (bars[n - 1]?.seq ?? 0) >= end));
    fill(caption, h("b", {}, count(end - start, word("commit"))), ` after ${timeOf(start)}, up to ${end === head ? "now" : timeOf(end)}`);
  }
  show();
  const preset = (text, start) => h("button", { class: "quiet", onclick: () => go({ from: start, to: null }) }, text);
  return fill(element,
    h("div", { class: "bar" }, caption, h("span", { class: "push" }), preset("Latest", null), preset("Everything", 0)),
    h("div", { class: "track" }, svg("svg", { viewBox: `0 0 ${head} 100`, preserveAspectRatio: "none", "aria-hidden": "true" }, shade, drawn), handles),
    h("div", { class: "bar dim small" }, when(bars[0].recorded_at), h("span", { class: "push" }), `${when(bars.at(-1).recorded_at)} UTC`));
}
