// Making elements, and writing numbers. A string among an element's children is always a text node.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child);
  }
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const soft = (...children) => html("p", { class: "soft" }, children);

export const fold = (summary, ...children) =>
  html("details", {}, html("summary", {}, summary), children);

export const section = (title, about, body, kind = "") =>
  html("section", { class: kind }, html("h2", {}, title), about && soft(about), body);

/** The first cell of each row names it. */
export function table(header, rows, kind = "") {
  const row = ([name, ...cells]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      cells.map((cell) => html("td", {}, cell)),
    );
  const head = html(
    "tr",
    {},
    header.map((cell) => html("th", { scope: "col" }, cell)),
  );
  const body = html("tbody", {}, rows.map(row));
  return html(
    "div",
    { class: "scroll" },
    html("table", { class: kind }, html("thead", {}, head), body),
  );
}

/** A labelled menu. `pick` is given the place of the chosen name. */
export function menu(label, names, pick, chosen = 0) {
  const options = names.map((name) => html("option", {}, name));
  const select = html("select", { name: label, change: () => pick(select.selectedIndex) }, options);
  select.selectedIndex = chosen;
  return html("label", {}, label, select);
}

/** A menu, over what `draw` makes of the chosen name. One name needs no menu. */
export function choice(label, names, draw) {
  const body = html("div", {}, draw(names[0]));
  const pick = (index) => body.replaceChildren(html("div", {}, draw(names[index])));
  return [names.length > 1 && html("div", { class: "controls" }, menu(label, names, pick)), body];
}

export const unique = (items) => [...new Set(items)];
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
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
