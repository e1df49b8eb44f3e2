// The map, on which the filters highlight what passes them.
import { getAll } from "../api.js";
import { h } from "../dom.js";
import { on } from "../events.js";
import { clusterName, count, number } from "../format.js";
import { Atlas } from "../map/atlas.js";
import { Camera } from "../map/camera.js";
import { controlMap } from "../map/controls.js";
import { Painter } from "../map/painter.js";
import { Tiles } from "../map/tiles.js";
import { filtersOf, isFiltered } from "../query.js";
import { change, currentRoute } from "../route.js";
import { selectAll } from "../selection-bar.js";
import { selection } from "../selection.js";
import { index } from "../served.js";
import { toast } from "../states.js";

const SETTLE_MS = 250;
// These outlast a drawing: the atlas until another version, the tiles until another view.
let atlas;
let tiles;
on("version", () => (atlas = null));
on("route", () => currentRoute().view !== "map" && (tiles = tiles?.close()));

export async function map(visit) {
  const { params, ask, signal } = visit;
  const [found, clusters, matching] = await Promise.all([
    atlas ?? ask("map").then((layout) => new Atlas(layout)),
    getAll("clusters", {}, signal),
    isFiltered(params) && ask("ids", filtersOf(params)).then(({ ids }) => new Set(ids)),
  ]);
  signal.throwIfAborted();
  atlas = found;
  tiles ??= new Tiles(index.limits.thumbnails);
  const names = new Map(clusters.map((cluster) => [cluster.cluster, clusterName(cluster)]));
  const [lit, marked] = [matching ? atlas.find(matching) : null, atlas.ids.indexOf(params.id)];
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Map of the collection" });
  const camera = new Camera(canvas, atlas, moved);
  const painter = new Painter(canvas, atlas, camera, tiles, {
    lit,
    marked,
    names: params.show === "clusters" && names,
  });
  const { inSight, overlays } = controlMap(painter, names, (positions) =>
    positions.filter((at) => !matching || matching.has(found.ids[at])),
  );
  let settling;
  let placed = false;

  function moved() {
    painter.invalidate();
    clearTimeout(settling);
    const note = () =>
      signal.aborted || change({ at: describe(camera, found), open: currentRoute().params.open }, { replace: true });
    if (placed) settling = setTimeout(note, SETTLE_MS);
  }

  function resized() {
    if (!placed && !moveTo(params.at, camera, found)) {
      const wanted = marked >= 0 ? [marked] : lit;
      camera.fit(wanted?.length ? found.around(wanted, params.cluster ? 0.05 : 0) : undefined);
    }
    if (!placed && document.activeElement === document.body) canvas.focus({ focusVisible: false });
    placed = true;
    painter.draw();
  }

  const watcher = new ResizeObserver(resized);
  watcher.observe(canvas);
  signal.addEventListener("abort", () => watcher.disconnect());
  const showSelected = () => painter.showSelected(found.find(selection));
  on("selection", showSelected, signal);
  on("route", ({ detail }) => detail.browsed && moveTo(currentRoute().params.at, camera, found), signal);
  showSelected();
  if (!matching) visit.onMarks = () => {};
  const all = matching ? selectAll(() => matching, "Select them") : inSight;
  return h("div.map", {}, h("h1.unseen", {}, "Map"), canvas, legend(params, matching, all), overlays);
}

// The address names an image, not a cell, so it shows the same subject after the map is laid out anew.
function describe({ x, y, scale }, atlas) {
  const at = atlas.nearest(x, y);
  return [atlas.ids[at], ...[x - atlas.columns[at], y - atlas.lines[at], scale].map((value) => value.toFixed(2))].join(
    "_",
  );
}

/** Whether the text named a place on this map. */
function moveTo(text, camera, { ids, columns, lines }) {
  if (!text) return false;
  const [id, ...numbers] = text.split("_");
  const [at, [right, down, scale]] = [ids.indexOf(id), numbers.map(Number)];
  const known = at >= 0 && Number.isFinite(right + down + scale);
  if (known) camera.moveTo(columns[at] + right, lines[at] + down, scale);
  else toast("The place in this address is not on this version's map.");
  return known;
}

function legend({ show }, matching, all) {
  const mode = (value, words) =>
    h(
      "button.chip",
      { "aria-current": `${value == show}`, onclick: () => change({ show: value }, { stay: true }) },
      words,
    );
  const { ids, total } = atlas;
  const whole =
    ids.length < total ? `a sample of ${number(ids.length)} of ${count(total, "image")}` : count(total, "image");
  const words = matching
    ? `${number(matching.size)} of ${count(total, "image")} highlighted`
    : `Alike ones lie close: ${whole}`;
  return h(
    "div.box.row.modes",
    {},
    mode(null, "Images"),
    mode("clusters", "Clusters"),
    h("span.faint.small", {}, words),
    all,
  );
}
