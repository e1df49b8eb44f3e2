// One image in a grid.
import { h } from "./dom.js";
import { on } from "./events.js";
import { clusterColour, fileName, folderOf } from "./format.js";
import { tool } from "./icons.js";
import { photo } from "./photo.js";
import { addExample, currentSearch, freshSearch, hasQuery } from "./query.js";
import { go, linkWith } from "./route.js";
import { selection, toggleCard } from "./selection.js";
import { index } from "./served.js";
import { attempt } from "./states.js";

const sources = new WeakMap();

/** The `item` and the `controls` that a card was made of. */
export const sourceOf = (card) => sources.get(card);

export const dot = (cluster) =>
  h("span.dot", { title: `Cluster ${cluster}`, style: { background: clusterColour(cluster) } });

/**
 * `item` has an id and a path, and may have a cluster, a score, a label and tags. With `folder`, that
 * is named too. `controls()` gives what goes underneath, both here and in the viewer.
 */
export function card(item, { folder, controls } = {}) {
  const { id, path } = item;
  const toggle = attempt((event) => toggleCard(element, event.shiftKey));
  function onclick(event) {
    event.preventDefault();
    if (event.shiftKey || event.ctrlKey || event.metaKey) return toggle(event);
    event.currentTarget.focus({ preventScroll: true });
    go(linkWith({ open: id }), { state: { opened: true } });
  }
  // Out of the tab order: each has a key, and Tab should go from image to image.
  const action = (symbol, label, key, run) => tool(symbol, label, run, { tabindex: -1, "data-key": key });
  const box = {
    type: "checkbox",
    tabindex: -1,
    checked: selection.has(id),
    "aria-label": "Select",
    "data-key": " ",
    onclick: toggle,
  };
  const actions = [
    action("search", "Find similar", "s", () => go(freshSearch({ id }))),
    hasQuery(currentSearch()) && [
      action("plus", "More like this", "+", () => addExample("like", id)),
      action("minus", "Less like this", "-", () => addExample("unlike", id)),
    ],
  ];
  const element = h(
    "figure.card",
    { "data-id": id },
    h(
      "div.picture",
      {},
      h("a", { href: linkWith({ open: id }), title: path, "data-key": "i", onclick }, photo(id, fileName(path))),
      h("label.pick", {}, h("input", box)),
      h("div.actions", {}, actions),
      marks(item),
    ),
    caption(item, folder),
    controls?.(),
  );
  sources.set(element, { item, controls });
  return element;
}

export function caption({ path, cluster, score, file_count, other_paths }, folder) {
  const files = file_count ?? 1 + (other_paths?.length ?? 0);
  return h(
    "figcaption",
    {},
    cluster != null && dot(cluster),
    h("span.clip.name", {}, fileName(path)),
    files > 1 && h("span.badge", { title: "Identical files" }, `×${files}`),
    score != null && h("span.faint.number", { title: "Score" }, score.toFixed(2)),
    folder && h("span.clip.faint.folder", {}, folderOf(path, index)),
  );
}

function marks({ label, tags = [] }) {
  const texts = [label, ...tags.map((tag) => `#${tag}`)].filter(Boolean);
  return (
    texts.length > 0 &&
    h(
      "p.marks",
      {},
      texts.map((text) => h("span.clip", {}, text)),
    )
  );
}

on("selection", () => {
  for (const box of document.querySelectorAll(".pick input"))
    box.checked = selection.has(box.closest("[data-id]").dataset.id);
});
