// One image in a grid.
import { h } from "./dom.js";
import { clusterColour, fileName } from "./format.js";
import { tool } from "./icons.js";
import { photo } from "./photo.js";
import { addExample, currentSearch, freshSearch, hasQuery, link } from "./route.js";
import { openViewer } from "./viewer.js";

export const dot = (cluster) =>
  h("span.dot", { title: `Cluster ${cluster}`, style: { background: clusterColour(cluster) } });

/** `item` has an id and a path, and may have a name, a cluster and a score. `extras` go underneath. */
export function card(item, ...extras) {
  const { id, path, name = fileName(path), cluster, score } = item;
  const files = item.file_count ?? 1 + (item.other_paths?.length ?? 0);
  // Out of the tab order: each has a key, and Tab should go from image to image.
  const action = (symbol, label, key, run) => tool(symbol, label, run, { tabindex: -1, "data-key": key });
  const actions = [
    action("plus", "More like this", "+", () => addExample("like", id)),
    hasQuery(currentSearch()) && action("minus", "Less like this", "-", () => addExample("unlike", id)),
    action("info", "Details", "i", () => openViewer(item)),
  ];
  return h(
    "figure.card",
    {},
    h("a", { href: link("search", freshSearch({ id })), title: path }, photo(id, name)),
    h("div.actions", {}, actions),
    h(
      "figcaption",
      {},
      cluster != null && dot(cluster),
      h("span.clip", {}, name),
      files > 1 && h("span.badge", { title: "Copies" }, `×${files}`),
      score != null && h("span.faint.number", { title: "Score" }, score.toFixed(2)),
    ),
    extras,
  );
}
