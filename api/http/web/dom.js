// Elements are only ever made here, and strings only ever become text.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return element;
}

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const empty = (title, hint) => h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, hint));

export const failure = (error) => h("p", { class: "failure", role: "alert" }, error.message);

export function select(id, label, options, chosen, choose) {
  return h("label", { class: "picker" }, h("span", {}, label),
    h("select", { id, onchange: (event) => choose(event.target.value) },
      options.map(([value, text]) => h("option", { value, selected: value === chosen }, text))));
}
