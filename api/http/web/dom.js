// The page is described with `h`, and `render` changes only what differs from the last description.
// So an element that stays keeps its focus, its typed text and its place. Strings only become text.

const SVG = "http://www.w3.org/2000/svg";
// Characters that show as nothing, or reorder what is around them, and so could hide words.
const UNSEEN = /[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;
const described = new WeakMap();

const flatten = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
const codePoint = (character) => `‹U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;

/** Among its siblings, an element is known by its `data-key` or `id`, or else by its tag and class. */
export const h = (tag, attributes, ...children) => ({ tag, attributes, children: flatten(children) });

function identity(description) {
  if (!description.tag) return "text";
  const { tag, attributes } = description;
  return `${tag} ${attributes["data-key"] ?? attributes.id ?? attributes.class}`;
}

export function render(parent, ...children) {
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const key = described.has(node) && identity(described.get(node));
    if (!spare.has(key)) spare.set(key, []);
    spare.get(key).push(node);
  }
  const wanted = flatten(children), nodes = wanted.map((child) => spare.get(identity(child))?.pop() ?? create(parent, child));
  [...spare.values()].flat().forEach((node) => node.remove());
  let cursor = parent.firstChild;
  nodes.forEach((node, n) => {
    update(node, wanted[n]);
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  });
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  return tag === "svg" || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, description) {
  const before = described.get(node);
  described.set(node, description);
  if (before === description) return;
  if (!description.tag) {
    node.data = String(description).replace(UNSEEN, codePoint);
    return;
  }
  const { value, ...attributes } = description.attributes, was = before?.attributes ?? {};
  for (const name of Object.keys({ ...was, ...attributes })) {
    const given = attributes[name];
    if (name === "value" || given === was[name]) continue;
    if (name.startsWith("on")) node[name] = given;
    else if (given === false || given == null) node.removeAttribute(name);
    else node.setAttribute(name, given === true ? "" : given);
  }
  render(node, description.children);
  // What someone has typed stays until the description gives the field another value.
  const typed = description.tag === "input" && node.type !== "range";
  if (typed ? value !== was.value : value != null && node.value !== String(value)) node.value = value ?? "";
}

export const byId = (id) => document.getElementById(id);

export const push = () => h("span", { class: "push" });

export const chip = (text, tone = "") => h("span", { class: `chip ${tone}` }, text);

export const empty = (title, ...hint) => h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, hint));

export const failure = (error) => error && h("p", { class: "failure", role: "alert" }, error.message);

export const button = (text, onclick, attributes = {}) => h("button", { type: "button", "data-key": text, onclick, ...attributes }, text);

export const field = (name, label, value, placeholder) => h("label", { class: name }, h("span", {}, label), h("input", { name, value, placeholder, autocomplete: "off" }));

/** `submit` gets the form's fields, without the spaces around them. */
export function form(attributes, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(event.target)].map(([name, text]) => [name, text.trim()])));
  };
  return h("form", { ...attributes, onsubmit }, children);
}

/** A resource's content, which is dimmed while it still answers an earlier question. */
export function whenLoaded({ data, error, stale }, draw) {
  const waiting = data === undefined && !error;
  return h("div", { class: "loaded", "aria-busy": (stale || waiting) && "true" },
    data === undefined && failure(error), waiting && h("p", { class: "empty" }, "Loading…"), data !== undefined && draw(data));
}
