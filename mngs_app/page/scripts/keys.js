// The keyboard.
import { openDialog } from "./dialog.js";
import { facts, h } from "./dom.js";
import { go } from "./route.js";
import { toggleTheme } from "./theme.js";
import { chooseFile } from "./uploads.js";

const HELP = [
  ["1 – 6", "Go to a view"],
  ["← ↑ ↓ →", "Move between images, or across the map"],
  ["Enter", "Search with the image"],
  ["+ −", "More or less like it; on the map, zoom"],
  ["i", "Details of the image"],
  ["x", "Keep or drop a duplicate"],
  ["/", "Type words or a filter"],
  ["u", "Choose an image to search with"],
  ["t", "Light or dark theme"],
  ["?", "This list"],
];

export function showKeys() {
  const list = facts(HELP.map(([key, text]) => [h("kbd", {}, key), text]));
  openDialog("Keyboard", h("div.stack.keys", {}, h("h2", {}, "Keyboard"), list));
}

export function listenToKeys(views) {
  const commands = {
    ...Object.fromEntries(views.map((view, at) => [at + 1, () => go(view)])),
    "/": () => document.querySelector("main input.field")?.focus(),
    "?": showKeys,
    t: toggleTheme,
    u: chooseFile,
  };
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const taken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    if (taken || target.matches("input:not([type=checkbox]), select") || document.querySelector("dialog")) return;
    const card = target.closest(".card");
    const control = card?.querySelector(`[data-key="${CSS.escape(key === "=" ? "+" : key)}"]`);
    if (control) control.click();
    else if (commands[key]) commands[key]();
    else if (!key.startsWith("Arrow") || !moveFocus(card, key)) return;
    event.preventDefault();
  });
}

function moveFocus(card, key) {
  const cards = [...document.querySelectorAll(".card")];
  const next = card ? neighbour(cards, card, key) : cards.find((c) => c.getBoundingClientRect().top > 0);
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
