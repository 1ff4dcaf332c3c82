// Making and updating elements. A string among an element's children is always a text node.

/** The policy forbids a `style` attribute, and allows the same through the object model. */
function setAttribute(node, name, value) {
  if (name === "style") node.style.cssText = value;
  else node.setAttribute(name, value);
}

/** As in hyperscript: `div.a.b` has two classes, and an object of attributes may come first. */
function element(namespace, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElementNS(namespace, tag);
  if (classes.some(Boolean)) node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) setAttribute(node, name, value);
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child);
  }
  return node;
}

export const html = (tag, ...children) => element("http://www.w3.org/1999/xhtml", tag, children);
export const svg = (tag, ...children) => element("http://www.w3.org/2000/svg", tag, children);

/** Makes `old` look like `fresh`. Its nodes stay, and so do focus, scrolling and open folds. */
export function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  const { value } = fresh;
  const kind = (node) => node.id || node.nodeName;
  const spare = Map.groupBy(old.childNodes, kind);
  const children = [...fresh.childNodes].map((child) => {
    const match = spare.get(kind(child))?.shift();
    return match ? patch(match, child) : child;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
  if (old.matches("select, [type=search]") && old.value !== value) old.value = value;
  return old;
}

const each = (tag, items, attributes = {}) => items.map((item) => html(tag, attributes, item));

export const small = (...children) => html("small", children);
export const soft = (...children) => html("p.soft", children);
export const warning = (...children) => html("p.alert", children);
export const bullets = (items) => html("ul", each("li", items));
export const fold = (summary, body) => html("details", html("summary", summary), body);

/** A link can lead to it by its title. */
export function section(title, about, body, kind = "") {
  const place = { id: title.toLowerCase().replaceAll(" ", "-"), tabindex: -1 };
  return html(`section.${kind}`, place, html("h2", title), about && soft(about), body);
}

/** The first cell of each row names it. */
export function table(header, rows, kind = "") {
  const head = html("thead", html("tr", each("th", header, { scope: "col" })));
  const row = ([name, ...cells]) =>
    html("tr", html("th", { scope: "row" }, name), each("td", cells));
  return html("div.scroll", html(`table.${kind}`, head, html("tbody", rows.map(row))));
}

/** A labelled menu, which sets the view's `key`. `describe` gives the words for a value. */
export function menu(label, key, values, chosen, describe = (value) => value || "any") {
  const options = values.map((value) => html("option", { value }, describe(value)));
  const select = html("select", { name: key }, options);
  select.value = chosen ?? values[0];
  return html("label", label, select);
}

export const controls = (...children) => html("div.controls", children);

/** `draw(value)` once it has arrived. After an error, an earlier value is still drawn. */
export function loaded({ value, error }, draw) {
  const waiting = !error && html("p.soft", { "aria-busy": true }, "Loading…");
  return [error && warning(error.message), value ? draw(value) : waiting];
}
