// The page is a function of the view and the data. Whenever either changes, it is drawn again.

import { address, isFiltered, linkTo, NO_FILTERS, setView, view } from "./address.js";
import { comparePage } from "./compare.js";
import { html, patch, soft } from "./dom.js";
import { revisionPage } from "./revision.js";
import { isLive, needsToken, refresh, setToken, track } from "./source.js";
import { sweepsPage } from "./sweeps.js";

const TICK_MS = 500;

/** The id of the section to scroll to, once it has been drawn. */
let destination = isFiltered() || view.a ? "questions" : "";

function tokenPage() {
  const field = html("label", "Token", html("input", { name: "token", autocomplete: "off" }));
  const about = soft("Open the whole address that `memsweep ui` printed, or give its token here.");
  return { title: "A token is needed", body: [about, field] };
}

function currentPage() {
  if (isLive && needsToken()) return tokenPage();
  if (!isLive || view.sweep) return revisionPage();
  return view.base ? comparePage() : sweepsPage();
}

function draw() {
  if (view.theme) document.documentElement.style.colorScheme = view.theme;
  track(() => {
    const { title, body } = currentPage();
    const theme = html("button.push", { type: "button", id: "theme" }, "Light or dark");
    const header = html("header", isLive && linkTo({}, "memsweep"), html("h1", title), theme);
    document.title = `${title} · memsweep`;
    patch(document.querySelector("main"), html("main", { id: "top" }, header, body));
  });
  refresh(draw);
  const place = destination && document.getElementById(destination);
  if (place && !place.querySelector("[aria-busy]")) {
    destination = "";
    place.scrollIntoView();
    place.focus({ preventScroll: true });
  }
}

function go(hash, how) {
  setView(hash, how);
  draw();
}

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  go(address({ ...view, theme: isDark ? "light" : "dark" }), "replaceState");
}

function onClick(event) {
  if (event.target.id === "theme") toggleTheme();
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  destination = anchor.dataset.to;
  go(anchor.getAttribute("href"), "pushState");
}

/** A menu says `change` once it is chosen. Typing says `input`, and leaves no trail for Back. */
function onChoice({ type, target }) {
  const isTyping = type === "input";
  if (!target.matches(isTyping ? "[type=search]" : "select")) return;
  const dropped = target.name === "board" ? NO_FILTERS : { shown: "" };
  const chosen = address({ ...view, ...dropped, [target.name]: target.value });
  go(chosen, isTyping ? "replaceState" : "pushState");
}

function onKey(event) {
  const { key, target } = event;
  const steps = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" };
  let next;
  if (key === "/" && !target.matches("input, select")) {
    next = document.querySelector("[type=search]");
  } else if (target.type === "search" && ["ArrowDown", "Enter"].includes(key)) {
    next = document.querySelector(".questions a");
  } else if (target.matches(".questions a") && key in steps) {
    next = target[steps[key]] ?? target;
  } else if (target.name === "token" && key === "Enter") {
    setToken(target.value);
    draw();
  }
  if (!next) return;
  event.preventDefault();
  next.focus();
}

const token = isLive && new URLSearchParams(location.search).get("token");
if (token) {
  setToken(token);
  history.replaceState(null, "", location.pathname + location.hash);
}
addEventListener("click", onClick);
addEventListener("input", onChoice);
addEventListener("change", onChoice);
addEventListener("keydown", onKey);
addEventListener("popstate", () => go(location.hash));
if (isLive) setInterval(() => document.hidden || refresh(draw), TICK_MS);
draw();
