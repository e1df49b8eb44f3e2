// What the pointer and the keys do on the map.
import { dot } from "../card.js";
import { fill, h } from "../dom.js";
import { followGestures } from "../gestures.js";
import { tool } from "../icons.js";
import { photo } from "../photo.js";
import { selectAll } from "../selection-bar.js";
import { select, selection } from "../selection.js";
import { openViewer } from "../viewer.js";

const STEP = 90;

/** Returns the elements that go over the canvas. `eligible(positions)` narrows a region to what is highlighted. */
export function controlMap(painter, names, eligible) {
  const { canvas, atlas, camera } = painter;
  const peek = h("div.box.peek", { hidden: true });
  const band = h("div.band", { hidden: true });
  const toggle = () => (selecting.ariaPressed = selecting.ariaPressed !== "true");
  const selecting = tool("region", "Select a region by dragging", toggle, { "aria-pressed": "false" });
  const selects = (event) => event.shiftKey || selecting.ariaPressed === "true";
  const idsBetween = (...corners) =>
    eligible(atlas.within(...corners.map(([x, y]) => camera.toMap(x, y)))).map((at) => atlas.ids[at]);

  function hover(x, y) {
    const at = painter.imageAt(x, y);
    canvas.classList.toggle("pointing", at >= 0);
    peek.hidden = at < 0;
    if (at < 0) return;
    const cluster = atlas.clusters[at];
    if (peek.dataset.at !== `${at}`)
      fill(peek, photo(atlas.ids[at]), h("div.row.small", {}, dot(cluster), h("span.clip", {}, names.get(cluster))));
    peek.dataset.at = at;
    peek.style.left = `${x + 220 < canvas.clientWidth ? x + 18 : x - 208}px`;
    peek.style.top = `${y + 200 < canvas.clientHeight ? y + 18 : y - 190}px`;
  }

  function pick(x, y, event) {
    const id = atlas.ids[painter.imageAt(x, y)];
    if (id && selects(event)) select([id], !selection.has(id));
    else if (id) openViewer(id);
  }

  const region = {
    move([x0, y0], [x1, y1]) {
      const box = {
        left: Math.min(x0, x1),
        top: Math.min(y0, y1),
        width: Math.abs(x1 - x0),
        height: Math.abs(y1 - y0),
      };
      for (const [side, pixels] of Object.entries(box)) band.style[side] = `${pixels}px`;
      band.hidden = false;
    },
    end: (from, to) => select(idsBetween(from, to)),
  };
  const leave = () => (peek.hidden = true);
  followGestures(canvas, camera, { hover, pick, leave, grab: (event) => selects(event) && region });
  for (const name of ["pointerdown", "wheel"]) canvas.addEventListener(name, leave, { passive: true });
  canvas.addEventListener("lostpointercapture", () => (band.hidden = true));

  const keys = {
    ArrowLeft: () => camera.pan(-STEP, 0),
    ArrowRight: () => camera.pan(STEP, 0),
    ArrowUp: () => camera.pan(0, -STEP),
    ArrowDown: () => camera.pan(0, STEP),
    Enter: (event) => pick(canvas.clientWidth / 2, canvas.clientHeight / 2, event),
  };
  canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key](event);
  });

  const tools = [
    selecting,
    tool("plus", "Zoom in", () => camera.zoom(1.6), { "data-key": "+" }),
    tool("minus", "Zoom out", () => camera.zoom(1 / 1.6), { "data-key": "-" }),
    tool("fit", "Show everything", () => camera.fit(), { "data-key": "0" }),
  ];
  const inSight = selectAll(() => idsBetween([0, 0], [canvas.clientWidth, canvas.clientHeight]), "Select all in sight");
  return { inSight, overlays: [band, h("div.box.zoom", {}, tools), peek] };
}
