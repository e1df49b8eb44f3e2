// The one selection: the ids of images, from whichever views. It lasts as long as the tab.
import { announce, on } from "./events.js";
import { listOf, positionOf } from "./pager.js";
import { index } from "./served.js";

const KEY = "mngs-selection";
const stored = JSON.parse(sessionStorage[KEY] ?? "{}");
let identity = stored.identity;
let anchor;

export const selection = new Set(stored.ids);

export function select(ids, selected = true) {
  for (const id of ids) {
    if (selected) selection.add(id);
    else selection.delete(id);
  }
  announce("selection");
}

/** Toggle a card's image, and with `range` all from the one that was toggled before it. */
export async function toggleCard(card, range) {
  const { id } = card.dataset;
  const [selected, list, position, former] = [!selection.has(id), listOf(card), positionOf(card), anchor];
  anchor = position;
  select([id], selected);
  if (!range || former == null || !list) return;
  const items = await list.items(Math.min(former, position), Math.max(former, position) + 1);
  select(items.map((item) => item.id).filter(Boolean), selected);
}

on("route", () => (anchor = null));
on("version", () => {
  if (identity !== index.identity) select(selection, false);
  identity = index.identity;
});
addEventListener("pagehide", () => {
  // Past the browser's quota, no selection is better than an old one.
  sessionStorage.removeItem(KEY);
  if (selection.size <= 100_000) sessionStorage[KEY] = JSON.stringify({ identity, ids: [...selection] });
});
