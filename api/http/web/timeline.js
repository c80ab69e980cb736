// The timeline: a bar for each run of commits, and two handles and two fields that pick the window.
import { get, sleep } from "./api.js";
import { button, failure, field, form, h, push } from "./dom.js";
import { go, isNumber } from "./place.js";
import { local, redraw, resource } from "./resources.js";
import { when } from "./times.js";
import { count, word } from "./words.js";

const PAUSE_MS = 120;
const KINDS = ["created", "reconfirmed", "invalidated"];
const eventsIn = (bar) => bar.created + bar.reconfirmed + bar.invalidated;

export function timelineView({ at, address, state, zone }) {
  const { head, window } = state, drag = local(["drag", address], () => ({ ends: null }));
  const bars = resource(["activity", address], { version: state.hash }, (signal) => get("view/activity", address, signal)).data ?? [];
  // Where the URL gives numbers, the handles go there at once, without waiting for the server.
  const within = (text, otherwise) => Math.min(head, isNumber(text) ? Number(text) : otherwise);
  const picked = { start: within(at.from, window?.start ?? 0), end: at.to ? within(at.to, window?.end ?? head) : head }, ends = drag.ends ?? picked;
  const dragged = drag.ends && resource(["dragged", address], { question: ends },
    (signal) => sleep(PAUSE_MS).then(() => get("view/state", { ...address, from: ends.start, to: ends.end }, signal))).data?.window;
  const pick = ({ start, end }, options) => go({ from: start, to: end === head ? null : end }, options);
  const typed = (text) => (isNumber(text) ? null : text);
  const handle = (id, name, label, limit) => {
    const moved = (event) => ({ ...ends, [name]: limit(Number(event.target.value)) });
    return h("input", {
      id, type: "range", min: 0, max: head, value: ends[name], "aria-label": label, "aria-valuetext": `#${ends[name]}`,
      // No change is reported for a drag that ends where it began, so that counts as no drag.
      oninput: (event) => { drag.ends = moved(event)[name] === picked[name] ? null : moved(event); redraw(); },
      onchange: (event) => { drag.ends = null; pick(moved(event), { replace: true }); },
    });
  };
  return h("section", { id: "scrubber", "aria-label": "Timeline" },
    h("div", { class: "bar" },
      state.problem ? failure({ message: state.problem }) : caption(ends, [window, dragged].find((known) => known?.start === ends.start && known.end === ends.end)),
      at.to && !state.problem && ends.end < head && button(`${count(head - ends.end, `newer ${word("commit")}`)} →`, () => go({ to: null }), { class: "inline", "data-key": "newer" }),
      push(),
      h("span", { class: "bar" }, button("Latest", () => go({ from: null, to: null }), { class: "quiet" }), button("Everything", () => go({ from: 0, to: null }), { class: "quiet" }))),
    head > 0 && h("div", { class: "track" },
      h("svg", { viewBox: `0 0 ${head} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
        h("rect", { class: "window", x: ends.start, width: Math.max(0, ends.end - ends.start), y: 0, height: 100 }), barsView(bars, ends, head, pick)),
      handle("from", "start", "Start of the window", (seq) => Math.min(seq, ends.end)),
      handle("to", "end", "End of the window", (seq) => Math.max(seq, ends.start))),
    h("div", { class: "bar foot" },
      h("span", { class: "dim small edge" }, head > 0 && when(state.times[0])),
      form({ class: "inline range" }, ({ from, to }) => go({ from: from || 0, to }),
        field("from", "From", typed(at.from), "YYYY-MM-DD hh:mm"), field("to", "Until", typed(at.to), "YYYY-MM-DD hh:mm"),
        h("span", { class: "dim small zone" }, zone), h("button", {}, "Show")),
      h("span", { class: "dim small edge" }, head > 0 && when(state.times.at(-1)))));
}

/** Times are only given once the server has told those of these very commits. */
function caption({ start, end }, known) {
  const told = (seq, time) => `#${seq}${time ? ` at ${when(time)}` : ""}`;
  return h("span", { class: "caption" }, h("b", {}, count(Math.max(0, end - start), word("commit"))),
    end > start + 1 && `, from ${told(start + 1, known?.first_at)} to ${told(end, known?.last_at)}`,
    end === start + 1 && `, ${told(end, known?.last_at)}`);
}

function barsView(bars, ends, head, pick) {
  const most = Math.log1p(Math.max(1, ...bars.map(eventsIn)));
  return bars.map((bar, n) => {
    const start = bars[n - 1]?.seq ?? 0, width = bar.seq - start, events = eventsIn(bar);
    const height = 6 + (94 * Math.log1p(events)) / most, thick = Math.min(width * 0.76, head / 70);
    let top = 100;
    const parts = KINDS.map((kind) => {
      const part = events ? (height * bar[kind]) / events : 6 * (kind === "reconfirmed");
      return h("rect", { class: kind, x: start + (width - thick) / 2, width: thick, y: (top -= part), height: part });
    });
    return h("g", { "data-key": start, class: (bar.seq <= ends.start || start >= ends.end) && "outside", onclick: () => pick({ start, end: bar.seq }) },
      h("title", {}, `${width > 1 ? `#${start + 1} to ` : ""}#${bar.seq} ${bar.step ?? ""} at ${when(bar.recorded_at)}: ${count(events, "event")}`),
      h("rect", { class: "target", x: start, width, y: 0, height: 100 }), parts);
  });
}
