// Charts. Every point has a label, so that no chart depends on colour.

import { bounds, html, points, small, span, sum, svg } from "./dom.js";

const [WIDTH, HEIGHT] = [540, 340];
const [LEFT, RIGHT, TOP, BOTTOM] = [46, WIDTH - 150, 12, HEIGHT - 44];
const LINE_HEIGHT = 14;
const MAX_LABEL_LENGTH = 21;
const HUES = ["blue", "red", "green", "pink", "orange", "grey"];
const DASHES = ["none", "6 3", "2 3"];

const range = (last) => [...Array(last + 1).keys()];

/** A linear scale, with round ticks that cover all the values. */
export function linear(values, format = String) {
  const [min, max] = [Math.min(...values), Math.max(...values)];
  const rough = (max - min || max || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((times) => times * unit >= rough);
  const first = Math.floor(min / step + 1e-9);
  const steps = Math.max(1, Math.ceil(max / step - 1e-9) - first);
  const ticks = range(steps).map((n) => Number(((first + n) * step).toPrecision(9)));
  return { ticks, format, at: (value) => (value / step - first) / steps };
}

/** A linear scale from 0, or a log scale if the values are far apart. */
export function priceScale(values, format) {
  const [min, max] = [Math.min(...values), Math.max(...values)];
  if (min <= 0 || max < 30 * min) return linear([0, ...values], format);
  const first = Math.floor(Math.log10(min));
  const steps = Math.ceil(Math.log10(max)) - first;
  const ticks = range(steps).map((n) => 10 ** (first + n));
  return { ticks, format, at: (value) => (Math.log10(value) - first) / steps };
}

export const categorical = (names) => ({
  ticks: names,
  format: String,
  at: (name) => (names.indexOf(name) + 0.25) / (names.length - 0.5),
});

function axes(xScale, yScale, titles) {
  const x = (value) => LEFT + xScale.at(value) * (RIGHT - LEFT);
  const y = (value) => BOTTOM - yScale.at(value) * (BOTTOM - TOP);
  const text = (attributes, words) =>
    svg("text", { "text-anchor": "middle", ...attributes }, words);
  const drawn = [
    xScale.ticks.map((tick) => [
      svg("line.grid", { x1: x(tick), x2: x(tick), y1: TOP, y2: BOTTOM }),
      text({ x: x(tick), y: BOTTOM + 17 }, xScale.format(tick)),
    ]),
    yScale.ticks.map((tick) => [
      svg("line.grid", { x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }),
      text({ x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" }, yScale.format(tick)),
    ]),
    text({ x: (LEFT + RIGHT) / 2, y: HEIGHT - 6 }, titles[0]),
    text({ transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)` }, titles[1]),
  ];
  return { x, y, drawn };
}

/** Labels in the right margin, each as near its point's height as the others allow. */
function labels(ends) {
  const sorted = ends.toSorted((a, b) => a.y - b.y || b.x - a.x);
  const gap = Math.min(LINE_HEIGHT, (HEIGHT - TOP) / sorted.length);
  const floor = Math.max(BOTTOM, TOP + gap * (sorted.length - 1));
  let level = -Infinity;
  return sorted.map(({ x, y, name }, index) => {
    level = Math.min(Math.max(y, level + gap), floor - gap * (sorted.length - 1 - index));
    const letters = [...name];
    const shown =
      letters.length > MAX_LABEL_LENGTH
        ? `${letters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…`
        : name;
    const path = `${x},${y} ${RIGHT},${y} ${RIGHT + 14},${level}`;
    return [
      svg("polyline.leader", { fill: "none", points: path, opacity: 0.5 }),
      svg("text.name", { x: RIGHT + 17, y: level + 4 }, shown, svg("title", name)),
    ];
  });
}

/**
 * A chart of `series`, each a `name` and its `marks`: `x`, a score's `value` and `ci95`, and whether
 * it is `filled`. With `frontier`, steps join the filled ones.
 */
export function chart({ series, xScale, titles, frontier = false }) {
  const marks = series.flatMap((one) => one.marks);
  const { x, y, drawn } = axes(xScale, linear(marks.flatMap((mark) => mark.ci95)), titles);
  const describe = (name, mark) =>
    `${name}: ${points(mark.value)} (${span(mark.ci95)}) at ${(xScale.formatValue ?? xScale.format)(mark.x)}`;
  const draw = ({ name, marks }, index) => {
    const hue = marks.length > 1 ? HUES[index % HUES.length] : "blue";
    const path = marks.map((mark) => `${x(mark.x)},${y(mark.value)}`).join(" ");
    const dashes = DASHES[Math.floor(index / HUES.length) % DASHES.length];
    const dot = (mark) => {
      const [cx, y1, y2] = [x(mark.x), ...mark.ci95.map(y)];
      const whisker = svg("line.whisker", { x1: cx, x2: cx, y1, y2 });
      const title = svg("title", describe(name, mark));
      const circle = svg("circle", { cx, cy: y(mark.value), r: 4.5 }, title);
      return svg(mark.filled ? "g.filled" : "g", whisker, circle);
    };
    const line = svg("polyline.line", { points: path, "stroke-dasharray": dashes });
    return svg("g", { style: `color: var(--${hue})` }, line, marks.map(dot));
  };
  const best = marks.filter((mark) => frontier && mark.filled).toSorted((a, b) => a.x - b.x);
  const step = (mark, n) =>
    n ? `H${x(mark.x)}V${y(mark.value)}` : `M${x(mark.x)},${y(mark.value)}`;
  const steps = svg("path.frontier", { d: best.map(step).join("") });
  const end = ({ name, marks }) => ({ name, x: x(marks.at(-1).x), y: y(marks.at(-1).value) });
  const spoken = series.flatMap(({ name, marks }) => marks.map((mark) => describe(name, mark)));
  const attributes = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": spoken.join("; "),
  };
  return svg("svg", attributes, drawn, labels(series.map(end)), steps, series.map(draw));
}

/** A score and its interval on a track from 0 to 100, with the floor if there is one. */
export function interval({ value, ci95 }, floor) {
  const part = (kind, style) => html(`div.${kind}`, { style });
  return html("div.track", { "aria-hidden": true }, [
    floor !== null && part("floor", `left: ${floor}%`),
    ci95 && part("range", `left: ${ci95[0]}%; width: ${ci95[1] - ci95[0]}%`),
    ci95 && part("dot", `left: ${value}%`),
  ]);
}

/** A stacked bar whose full length is `most`. A part that is null takes no room. */
export function stack(parts, most = sum(parts)) {
  const part = (size, index) =>
    size > 0 && html(`div.part-${index}`, { style: `flex: ${size / sum(parts)}` });
  const style = `width: ${most ? (100 * sum(parts)) / most : 0}%`;
  return html("div.stack", { style, "aria-hidden": true }, parts.map(part));
}

export function legend(names) {
  const keys = names.map((name, n) => html("span", html(`i.part-${n}`), name));
  return html("p.legend.soft", keys);
}

/** A cell of a heat map. The shade is capped, so that its text stays legible. */
export function shade(score, times) {
  const { value, ci95, unscored } = score;
  const style = `background: color-mix(in srgb, var(--blue) ${((value ?? 0) * 0.55) / times}%, var(--card))`;
  const ends = ci95 && `${Math.floor(ci95[0])}–${Math.ceil(ci95[1])}`;
  const lacks = unscored > 0 && small(`${unscored} unscored`);
  return html("div.shade", { style }, points(value), small(ends), lacks, bounds(score));
}
