// The view: every choice that the reader has made. The address holds all of it, after its `#`.

import { html } from "./dom.js";

const FILTERS = ["words", "slice", "history", "outcome", "on", "reason", "shown", "q", "sessions"];

const parse = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

export let view = parse(location.hash);

export const isFiltered = () => FILTERS.some((key) => key in view);

/** An empty value leaves its key out. */
export const address = (choices) =>
  `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value))}`;

/** `how` is `pushState`, `replaceState`, or nothing if the browser has moved already. */
export function setView(hash, how) {
  view = parse(hash);
  try {
    if (how) history[how](null, "", hash);
  } catch {
    // A notebook's frame has no address of its own.
  }
}

/** A link to another view, from the top of its page. */
export const linkTo = (choices, ...children) =>
  html("a", { href: address(choices), "data-to": "top" }, children);

/** A link that changes part of this view, and scrolls to the section `to` if there is one. */
export const link = (change, to, ...children) =>
  html("a", { href: address({ ...view, ...change }), "data-to": to ?? "" }, children);

export const NO_FILTERS = Object.fromEntries(FILTERS.map((key) => [key, ""]));

/** The attributes of a link from a figure to its questions. Earlier filters are dropped. */
export function toQuestions(filter) {
  return { href: address({ ...view, ...NO_FILTERS, ...filter }), "data-to": "questions" };
}

export const figure = (filter, ...children) => html("a.figure", toQuestions(filter), children);
