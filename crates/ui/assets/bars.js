// Figures within tables, and the charts that the report has laid out.

import { toQuestions } from "./address.js";
import { html, small, svg } from "./dom.js";
import { points, span, sum } from "./format.js";

/** A score's bounds, if failures have moved them apart. */
export const bounds = ({ bounds: ends }) => ends?.[0] < ends?.[1] && small(`bounds ${span(ends)}`);

/** A bar repeats the figures beside it, whose links serve the keyboard. */
const bar = (kind, filter, style, ...children) =>
  html(`a.${kind}`, { ...toQuestions(filter), style, tabindex: -1, "aria-hidden": true }, children);

/** A score and its interval on a track from 0 to 100, with the floor if there is one. */
export function interval({ system, value, ci95 }, floor) {
  const part = (kind, style) => html(`div.${kind}`, { style });
  return bar("track", { a: system }, "", [
    floor !== null && part("floor", `left: ${floor}%`),
    ci95 && part("range", `left: ${ci95[0]}%; width: ${ci95[1] - ci95[0]}%`),
    ci95 && part("dot", `left: ${value}%`),
  ]);
}

/** A stacked bar whose full length is `most`. `filterOf` is given a part's index. */
export function stack(parts, filterOf, most = sum(parts)) {
  const part = (size, index) =>
    size > 0 && bar(`part-${index}`, filterOf(index), `flex: ${size / sum(parts)}`);
  const style = `width: ${most ? (100 * sum(parts)) / most : 0}%`;
  return html("div.stack", { style }, parts.map(part));
}

/** How much of a whole is used, in parts. */
export function meter(parts, whole) {
  const part = (size, index) =>
    size > 0 &&
    html(`div.part-${index}`, { style: `width: ${Math.min(100, (100 * size) / whole)}%` });
  return html("div.stack.meter", { "aria-hidden": true }, parts.map(part));
}

export function legend(names) {
  const keys = names.map((name, n) => html("span", html(`i.part-${n}`), name));
  return html("p.legend.soft", keys);
}

/** A cell of a heat map, out of `most`. The shade is capped, so that its text stays legible. */
export function shade(score, filter, { most, lowerIsBetter }) {
  const { value, ci95, unscored } = score;
  const hue = `var(--${lowerIsBetter ? "red" : "blue"}) ${((value ?? 0) * 55) / most}%`;
  const style = `background: color-mix(in srgb, ${hue}, var(--card))`;
  const ends = ci95 && `${Math.floor(ci95[0])}–${Math.ceil(ci95[1])}`;
  const lacks = unscored > 0 && small(`${unscored} unscored`);
  const parts = [points(value), small(ends), lacks, bounds(score)];
  return html("a.shade.figure", { ...toQuestions(filter), style }, parts);
}

/** A chart from its tree of elements. `filterOf` is given a mark's system and horizon. */
export function drawing({ tag, attributes, text, children }, filterOf) {
  const node = svg(tag, attributes, text, ...children.map((it) => drawing(it, filterOf)));
  const { "data-system": system, "data-horizon": horizon } = attributes;
  return system ? svg("a", toQuestions(filterOf(system, horizon)), node) : node;
}
