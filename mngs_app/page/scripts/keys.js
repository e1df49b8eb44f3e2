// The keyboard. A key presses the nearest control that names it as its `data-key`.
// Those in a card, or in an element with `data-keys`, answer only while the focus is there.
import { openDialog } from "./dialog.js";
import { facts, h } from "./dom.js";
import { undoLast } from "./marks.js";
import { go, link } from "./route.js";
import { toggleTheme } from "./theme.js";
import { chooseFile } from "./uploads.js";

const HELP = [
  ["1 – 6", "Go to a view"],
  ["← ↑ ↓ →", "Move between images, or across the map"],
  ["Enter", "Open the image"],
  ["s", "Find similar images"],
  ["+ −", "More or less like it; in the viewer and on the map, zoom"],
  ["Space", "Select it; with Shift, all up to it"],
  ["a", "Select all"],
  ["g l c", "Tag, label, or copy the paths of the selection"],
  ["y n", "Accept a label, or a group of copies; dismiss a finding, or say “not duplicates”"],
  ["x k", "Keep or drop a copy; keep all of its group"],
  ["z", "Undo your last decision"],
  ["Esc", "Close the viewer, or clear the selection"],
  ["/ u", "Type in the search box; choose a file to search with"],
  ["t ?", "Light or dark theme; this list"],
];
const TYPING = "input:not([type=checkbox]), select, textarea";

export const showKeys = () => openDialog("Keyboard", facts(HELP.map(([key, text]) => [h("kbd", {}, key), text])));

export function listenToKeys(views) {
  const commands = {
    ...Object.fromEntries(views.map((view, at) => [at + 1, () => go(link(view))])),
    "/": startTyping,
    "?": showKeys,
    t: toggleTheme,
    u: chooseFile,
    z: undoLast,
  };
  addEventListener("keydown", (event) => {
    const { target } = event;
    const key = event.key === "=" ? "+" : event.key;
    const taken = event.defaultPrevented || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    if (key === "ArrowDown" && target.matches(".search-box input") && moveFocus(null, key)) event.preventDefault();
    if (taken || target.matches(TYPING) || document.querySelector(":modal, :popover-open")) return;
    if (key === " " && target.matches("button, input, summary")) return;
    const viewer = document.querySelector(".viewer");
    const card = target.closest(".card");
    const control = viewer
      ? controlFor(key, viewer)
      : (controlFor(key, card) ??
        controlFor(key, target.closest("[data-keys]"), ".card *") ??
        controlFor(key, document, ".card *, [data-keys] *"));
    if (control)
      control.dispatchEvent(
        new MouseEvent("click", { bubbles: true, cancelable: true, shiftKey: key === " " && event.shiftKey }),
      );
    else if (commands[key]) commands[key]();
    else if (viewer || !key.startsWith("Arrow") || !moveFocus(card, key)) return;
    event.preventDefault();
  });
}

function startTyping() {
  const box = document.querySelector("#finder input");
  if (!box.checkVisibility()) go(link("search"));
  box.select();
}

function controlFor(key, scope, excluded = ":disabled") {
  return scope?.querySelector(`[data-key="${CSS.escape(key)}"]:not(${excluded}, :disabled, [hidden] *, [inert] *)`);
}

function moveFocus(card, key) {
  const cards = [...document.querySelectorAll(".card:has(a)")];
  const top = document.querySelector("header").getBoundingClientRect().bottom;
  const next = card ? neighbour(cards, card, key) : cards.find((c) => c.getBoundingClientRect().top > Math.max(top, 0));
  next?.querySelector("a").focus();
  return Boolean(next);
}

function neighbour(cards, card, key) {
  const at = cards.indexOf(card);
  const ahead = key === "ArrowRight" || key === "ArrowDown" ? cards.slice(at + 1) : cards.slice(0, at).reverse();
  if (key === "ArrowRight" || key === "ArrowLeft") return ahead[0];
  const { left, width } = card.getBoundingClientRect();
  return ahead.find((other) => Math.abs(other.getBoundingClientRect().left - left) < width / 2);
}
