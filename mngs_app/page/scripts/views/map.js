// The map, with its controls.
import { dot } from "../card.js";
import { fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { tool } from "../icons.js";
import { Camera } from "../map/camera.js";
import { followGestures } from "../map/gestures.js";
import { Painter } from "../map/painter.js";
import { photo } from "../photo.js";
import { remember } from "../route.js";
import { withProgress } from "../states.js";
import { openViewer } from "../viewer.js";

export async function map({ root, params, index, signal }) {
  const atlas = await withProgress(root, "Drawing the map", "map", {}, signal);
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Map of the collection" });
  const peek = h("div.box.peek", { hidden: true });
  const camera = new Camera(canvas, atlas, moved);
  const painter = new Painter(canvas, atlas, camera, index.limits.thumbnails, signal);
  painter.images = params.show !== "clusters";
  painter.marked = atlas.ids.indexOf(params.id);
  let noting;

  function moved() {
    peek.hidden = true;
    painter.invalidate();
    clearTimeout(noting);
    noting = setTimeout(() => {
      // The address may have changed a moment before the view is told.
      if (signal.aborted || !location.hash.startsWith("#/map")) return;
      remember("map", { id: params.id, at: camera.toText(), show: painter.images ? null : "clusters" });
    }, 250);
  }

  function hover(x, y) {
    const at = painter.imageAt(x, y);
    canvas.classList.toggle("pointing", at >= 0);
    peek.hidden = at < 0;
    if (at < 0) return;
    const cluster = atlas.clusters[at];
    if (peek.dataset.at !== `${at}`) fill(peek, photo(atlas.ids[at]), h("div.row.small", {}, dot(cluster), `Cluster ${cluster}`));
    peek.dataset.at = at;
    peek.style.left = `${x + 220 < canvas.clientWidth ? x + 18 : x - 208}px`;
    peek.style.top = `${y + 200 < canvas.clientHeight ? y + 18 : y - 190}px`;
  }

  function pick(x, y) {
    const at = painter.imageAt(x, y);
    if (at >= 0) openViewer({ id: atlas.ids[at] });
  }

  fill(root, h("div.map", {}, canvas, modes(atlas, painter, moved), zoom(camera), peek));
  followGestures(canvas, camera, { hover, pick, leave: () => (peek.hidden = true) });
  if (!camera.fromText(params.at)) camera.fit(region(atlas, painter.marked, params.cluster));
  canvas.focus({ focusVisible: false });
}

/** The cells to show at first: around an image, most of a cluster, or everything. */
function region({ columns, lines, clusters }, marked, cluster) {
  if (marked >= 0) return [columns[marked] - 5, lines[marked] - 3, columns[marked] + 6, lines[marked] + 4];
  if (!clusters.includes(Number(cluster))) return undefined;
  const [[left, right], [top, bottom]] = [columns, lines].map((values) => {
    const sorted = Int32Array.from(values.filter((_, at) => clusters[at] === Number(cluster))).sort();
    const stray = Math.floor(sorted.length / 20);
    return [sorted[stray] - 1, sorted.at(-1 - stray) + 2];
  });
  return [left, top, right, bottom];
}

function modes({ ids, total }, painter, changed) {
  const buttons = [true, false].map((images) => {
    const onclick = () => {
      painter.images = images;
      for (const other of buttons) other.ariaPressed = other === button;
      changed();
    };
    const pressed = `${images === painter.images}`;
    const button = h("button.chip", { onclick, "aria-pressed": pressed }, images ? "Images" : "Clusters");
    return button;
  });
  const shown = ids.length < total ? `A sample of ${number(ids.length)} of ${count(total, "image")}` : count(total, "image");
  return h("div.box.row.modes", {}, buttons, h("span.faint.small", {}, `${shown}. Alike ones lie close.`));
}

function zoom(camera) {
  return h(
    "div.box.zoom",
    {},
    tool("plus", "Zoom in", () => camera.zoom(1.6)),
    tool("minus", "Zoom out", () => camera.zoom(1 / 1.6)),
    tool("fit", "Show everything", () => camera.fit()),
  );
}
