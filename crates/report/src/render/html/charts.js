// Charts. Each point is named beside it, so that no chart needs its colours to be read.

import { html, points, span, sum, svg } from "./dom.js";

const [WIDTH, HEIGHT] = [540, 340];
const [LEFT, RIGHT, TOP, BOTTOM] = [46, WIDTH - 150, 12, HEIGHT - 44];
const LINE_HEIGHT = 14;
const LONGEST_NAME = 21;
const HUES = ["blue", "red", "green", "pink", "orange", "grey"];
const DASHES = ["none", "6 3", "2 3"];

/** Round ticks that take in all the values. */
export function linear(values, write = String) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = (most - least || most || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((times) => times * unit >= rough);
  const first = Math.floor(least / step + 1e-9);
  const steps = Math.max(1, Math.ceil(most / step - 1e-9) - first);
  const ticks = Array.from({ length: steps + 1 }, (_, n) =>
    Number(((first + n) * step).toPrecision(9)),
  );
  return { ticks, write, at: (value) => (value / step - first) / steps };
}

/** From 0, or by powers of ten where prices are too far apart for that. */
export function priceScale(values, write) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  if (least <= 0 || most < 30 * least) return linear([0, ...values], write);
  const first = Math.floor(Math.log10(least));
  const steps = Math.ceil(Math.log10(most)) - first;
  const ticks = Array.from({ length: steps + 1 }, (_, n) => 10 ** (first + n));
  return { ticks, write, at: (value) => (Math.log10(value) - first) / steps };
}

export const named = (names) => ({
  ticks: names,
  write: String,
  at: (name) => (names.indexOf(name) + 0.25) / (names.length - 0.5),
});

function axes(across, up, titles) {
  const x = (value) => LEFT + across.at(value) * (RIGHT - LEFT);
  const y = (value) => BOTTOM - up.at(value) * (BOTTOM - TOP);
  const text = (attributes, words) =>
    svg("text", { "text-anchor": "middle", ...attributes }, words);
  const drawn = [
    across.ticks.map((tick) => [
      svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: TOP, y2: BOTTOM }),
      text({ x: x(tick), y: BOTTOM + 17 }, across.write(tick)),
    ]),
    up.ticks.map((tick) => [
      svg("line", { class: "grid", x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }),
      text({ x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" }, up.write(tick)),
    ]),
    text({ x: (LEFT + RIGHT) / 2, y: HEIGHT - 6 }, titles[0]),
    text({ transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)` }, titles[1]),
  ];
  return { x, y, drawn };
}

/** Names in the right margin, each as level with its point as the others allow. */
function names(spots) {
  const sorted = spots.toSorted((a, b) => a.y - b.y || b.x - a.x);
  const gap = Math.min(LINE_HEIGHT, (HEIGHT - TOP) / sorted.length);
  let above = -Infinity;
  return sorted.map(({ x, y, name }, index) => {
    const lowest =
      Math.max(BOTTOM, TOP + gap * (sorted.length - 1)) - gap * (sorted.length - 1 - index);
    above = Math.min(Math.max(y, above + gap), lowest);
    const letters = [...name];
    const shown =
      letters.length > LONGEST_NAME ? `${letters.slice(0, LONGEST_NAME - 1).join("")}…` : name;
    return [
      svg("polyline", {
        class: "leader",
        fill: "none",
        points: `${x},${y} ${RIGHT},${y} ${RIGHT + 14},${above}`,
        opacity: 0.5,
      }),
      svg("text", { class: "name", x: RIGHT + 17, y: above + 4 }, shown, svg("title", {}, name)),
    ];
  });
}

/**
 * A chart of `series`, each a `name` and its `marks`: `x`, a score's `value` and `ci95`, and whether
 * it is `filled`. With `frontier`, steps join the filled ones.
 */
export function chart({ series, across, titles, frontier = false }) {
  const marks = series.flatMap((one) => one.marks);
  const { x, y, drawn } = axes(across, linear(marks.flatMap((mark) => mark.ci95)), titles);
  const say = (name, mark) =>
    `${name}: ${points(mark.value)} (${span(mark.ci95)}) at ${(across.say ?? across.write)(mark.x)}`;
  const draw = ({ name, marks }, index) => {
    const hue = marks.length > 1 ? HUES[index % HUES.length] : "blue";
    const path = marks.map((mark) => `${x(mark.x)},${y(mark.value)}`).join(" ");
    const dashes = DASHES[Math.floor(index / HUES.length) % DASHES.length];
    const dot = (mark) =>
      svg(
        "g",
        { class: mark.filled ? "filled" : "" },
        svg("line", {
          class: "whisker",
          x1: x(mark.x),
          x2: x(mark.x),
          y1: y(mark.ci95[0]),
          y2: y(mark.ci95[1]),
        }),
        svg(
          "circle",
          { cx: x(mark.x), cy: y(mark.value), r: 4.5 },
          svg("title", {}, say(name, mark)),
        ),
      );
    const line = svg("polyline", { class: "line", points: path, "stroke-dasharray": dashes });
    return svg("g", { style: `color: var(--${hue})` }, line, marks.map(dot));
  };
  const best = marks.filter((mark) => frontier && mark.filled).toSorted((a, b) => a.x - b.x);
  const steps = best.map((mark, n) =>
    n ? `H${x(mark.x)}V${y(mark.value)}` : `M${x(mark.x)},${y(mark.value)}`,
  );
  const ends = series.map(({ name, marks }) => ({
    name,
    x: x(marks.at(-1).x),
    y: y(marks.at(-1).value),
  }));
  const label = series
    .flatMap(({ name, marks }) => marks.map((mark) => say(name, mark)))
    .join("; ");
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    drawn,
    names(ends),
    svg("path", { class: "frontier", d: steps.join("") }),
    series.map(draw),
  );
}

/** A score and its interval on a track from 0 to 100, with the floor if there is one. */
export function interval({ value, ci95 }, floor) {
  const part = (kind, style) => html("div", { class: kind, style });
  return html(
    "div",
    { class: "track", "aria-hidden": true },
    floor !== null && part("floor", `left: ${floor}%`),
    ci95 && part("range", `left: ${ci95[0]}%; width: ${ci95[1] - ci95[0]}%`),
    ci95 && part("dot", `left: ${value}%`),
  );
}

/** Parts end to end, on a bar whose full length is `most`. */
export function stack(parts, most = sum(parts)) {
  const part = (size, index) =>
    size > 0 && html("div", { class: `part-${index}`, style: `flex: ${size / sum(parts)}` });
  const style = `width: ${most ? (100 * sum(parts)) / most : 0}%`;
  return html("div", { class: "stack", style, "aria-hidden": true }, parts.map(part));
}

export const legend = (names) =>
  html(
    "p",
    { class: "legend soft" },
    names.map((name, n) => html("span", {}, html("i", { class: `part-${n}` }), name)),
  );

/** A cell of a heat map. The shade stops short of the ink, so its figure can always be read. */
export function shade({ value, ci95, unscored }, times) {
  const style = `background: color-mix(in srgb, var(--blue) ${((value ?? 0) * 0.55) / times}%, var(--card))`;
  const ends = ci95 && `${Math.floor(ci95[0])}–${Math.ceil(ci95[1])}`;
  const lacks = unscored > 0 && html("small", {}, `${unscored} unscored`);
  return html("div", { class: "shade", style }, points(value), html("small", {}, ends), lacks);
}
