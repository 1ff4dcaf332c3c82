// Making elements, and writing numbers. A string among an element's children is always a text node.

/** As in hyperscript: `div.a.b` has two classes, and an object of attributes may come first. */
function element(namespace, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElementNS(namespace, tag);
  if (classes.some(Boolean)) node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child);
  }
  return node;
}

export const html = (tag, ...children) => element("http://www.w3.org/1999/xhtml", tag, children);
export const svg = (tag, ...children) => element("http://www.w3.org/2000/svg", tag, children);

const each = (tag, items, attributes = {}) => items.map((item) => html(tag, attributes, item));

export const small = (text) => html("small", text);
export const soft = (...children) => html("p.soft", children);
export const bullets = (items) => html("ul", each("li", items));
export const fold = (summary, body) => html("details", html("summary", summary), body);

export const section = (title, about, body, kind = "") =>
  html(`section.${kind}`, html("h2", title), about && soft(about), body);

/** The first cell of each row names it. */
export function table(header, rows, kind = "") {
  const head = html("thead", html("tr", each("th", header, { scope: "col" })));
  const row = ([name, ...cells]) =>
    html("tr", html("th", { scope: "row" }, name), each("td", cells));
  return html("div.scroll", html(`table.${kind}`, head, html("tbody", rows.map(row))));
}

/** A labelled menu. `pick` is given the index of the chosen name. */
export function menu(label, names, pick, chosen = 0) {
  const options = each("option", names);
  const select = html("select", { name: label, change: () => pick(select.selectedIndex) }, options);
  select.selectedIndex = chosen;
  return html("label", label, select);
}

/** A menu, with `draw(name)` of the chosen name below it. One name needs no menu. */
export function choice(label, names, draw) {
  const body = html("div", draw(names[0]));
  const pick = (index) => body.replaceChildren(html("div", draw(names[index])));
  return [names.length > 1 && html("div.controls", menu(label, names, pick)), body];
}

export const unique = (items) => [...new Set(items)];
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
export const dotted = (parts) => parts.filter(Boolean).join(" · ");
export const words = (code) => code.replaceAll("_", " ");
export const points = (value) => (value === null ? "–" : value.toFixed(1));
export const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(1);
export const span = (ends) => (ends ? `${points(ends[0])} to ${points(ends[1])}` : "");
export const systemName = (row) =>
  row.setting === "readback" ? `${row.system} (readback)` : row.system;

const short = (value) => String(Number(value.toPrecision(2)));

export function dollars(usd) {
  if (usd === null) return "unknown";
  return `$${usd >= 0.1 ? usd.toFixed(2) : short(usd)}`;
}

export function duration(seconds) {
  if (seconds === null) return "–";
  return seconds >= 1 ? `${short(seconds)} s` : `${short(seconds * 1000)} ms`;
}

/** A score's bounds, if failures have moved them apart. */
export const bounds = ({ bounds: ends }) => ends?.[0] < ends?.[1] && small(`bounds ${span(ends)}`);
