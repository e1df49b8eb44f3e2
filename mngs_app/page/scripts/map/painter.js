// Drawing the map: a square of its cluster's colour for each image, and thumbnails or names over them.
import { clusterColour } from "../format.js";
import { buildPyramid } from "./pyramid.js";

const SMALLEST_TILE = 26;
const MOST_TILES = 1800;
// A block that is nearly all sea keeps its coloured squares, so that the coasts stay true.
const LEAST_SHARE = 0.2;
const DIMMED = 0.2;
const SELECTED = "#4f4fe0";
const MARKED = "#f0578b";
const LONGEST_NAME = 160;

export class Painter {
  #frame = 0;
  #ground;
  #selected;
  #lit;

  /**
   * `lit` holds the positions of the images to highlight, and `marked` that of one to frame.
   * With `names`, by cluster, those are drawn and no thumbnails.
   */
  constructor(canvas, atlas, camera, tiles, { lit, marked, names }) {
    Object.assign(this, { canvas, atlas, camera, tiles, marked, names });
    const colours = new Map([...new Set(atlas.clusters)].map((cluster) => [cluster, clusterColour(cluster)]));
    const paint = (positions) => atlas.paint(positions, (at) => colours.get(atlas.clusters[at]));
    this.#ground = atlas.ground ??= paint(atlas.ids.keys());
    this.#lit = lit && {
      ground: paint(lit),
      levels: buildPyramid(atlas, lit),
      clusters: new Set(lit.map((at) => atlas.clusters[at])),
    };
    tiles.onLoad = () => this.invalidate();
  }

  showSelected(positions) {
    this.#selected = positions.length
      ? { ground: this.atlas.paint(positions, () => SELECTED), levels: buildPyramid(this.atlas, positions) }
      : null;
    this.invalidate();
  }

  invalidate() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.canvas.isConnected) this.draw();
    });
  }

  /** The image that is drawn at a point of the canvas, or -1. */
  imageAt(x, y) {
    const [column, line] = this.camera.toMap(x, y).map(Math.floor);
    if (column < 0 || line < 0 || column >= this.atlas.width || line >= this.atlas.height) return -1;
    const level = this.names ? 0 : this.#level();
    const [tiled] = this.#tileOf(level, column >> level, line >> level);
    return tiled >= 0 ? tiled : this.#tileOf(0, column, line)[0];
  }

  draw() {
    const { canvas, camera, atlas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((v) => Math.round(v * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    const [left, top] = camera.toMap(0, 0);
    const scale = camera.scale * devicePixelRatio;
    const layer = (bitmap, globalAlpha) => {
      Object.assign(context, { imageSmoothingEnabled: scale < 1, globalAlpha });
      if (bitmap) context.drawImage(bitmap, 0, 0);
      Object.assign(context, { imageSmoothingEnabled: true, globalAlpha: 1 });
    };
    context.reset();
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    const strength = this.names ? 1 : 0.3;
    layer(this.#ground, this.#lit ? DIMMED * strength : strength);
    layer(this.#lit?.ground, strength);
    this.tiles.want(this.names ? [] : this.#drawTiles(context, left, top));
    layer(this.#selected?.ground, this.names ? 0.9 : 0.4);
    if (this.marked >= 0) {
      Object.assign(context, { strokeStyle: MARKED, lineWidth: 5 / camera.scale });
      context.strokeRect(atlas.columns[this.marked], atlas.lines[this.marked], 1, 1);
    }
    if (this.names) this.#drawNames(context, left, top);
  }

  #level() {
    const smallest = Math.max(
      SMALLEST_TILE,
      Math.sqrt((this.canvas.clientWidth * this.canvas.clientHeight) / MOST_TILES),
    );
    const level = Math.ceil(Math.log2(smallest / this.camera.scale));
    return Math.min(Math.max(level, 0), this.atlas.levels.length - 1);
  }

  /** The image that stands for a block, or -1, and its opacity. A highlighted one shows at any zoom. */
  #tileOf(level, column, line) {
    const { side, shown, counts } = this.atlas.levels[level];
    const block = line * side + column;
    const lit = this.#lit?.levels[level].shown[block];
    if (lit >= 0) return [lit, 1];
    return [counts[block] >= LEAST_SHARE * 4 ** level ? shown[block] : -1, this.#lit ? DIMMED : 1];
  }

  /** A name that would cover another is left out. */
  #drawNames(context, left, top) {
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(context, { font: "600 12px system-ui", textAlign: "center", textBaseline: "middle" });
    const drawn = [];
    for (const [cluster, [column, line]] of this.atlas.centres) {
      if (this.#lit && !this.#lit.clusters.has(cluster)) continue;
      const name = this.names.get(cluster) ?? `${cluster}`;
      const [x, y] = [column - left, line - top].map((cells) => cells * this.camera.scale);
      const reach = Math.min(context.measureText(name).width, LONGEST_NAME) / 2 + 8;
      if (drawn.some((other) => Math.abs(other.x - x) < other.reach + reach && Math.abs(other.y - y) < 24)) continue;
      drawn.push({ x, y, reach });
      context.fillStyle = "#14141cd8";
      context.beginPath();
      context.roundRect(x - reach, y - 11, 2 * reach, 22, 11);
      context.fill();
      context.fillStyle = "#fff";
      context.fillText(name, x, y + 1, LONGEST_NAME);
    }
  }

  /** Returns the ids in sight. */
  #drawTiles(context, left, top) {
    const [right, bottom] = this.camera.toMap(this.canvas.clientWidth, this.canvas.clientHeight);
    const level = this.#level();
    const span = 2 ** level;
    const { side } = this.atlas.levels[level];
    const first = (edge) => Math.max(Math.floor(edge / span), 0);
    const last = (edge) => Math.min(Math.floor(edge / span), side - 1);
    const gap = 0.035 * span;
    const ids = [];
    Object.assign(context, { strokeStyle: SELECTED, lineWidth: 3 / this.camera.scale });
    for (let line = first(top); line <= last(bottom); line++) {
      for (let column = first(left); column <= last(right); column++) {
        const [at, opacity] = this.#tileOf(level, column, line);
        if (at < 0) continue;
        ids.push(this.atlas.ids[at]);
        const bitmap = this.tiles.get(this.atlas.ids[at]);
        if (!bitmap) continue;
        const crop = Math.min(bitmap.width, bitmap.height);
        const source = [(bitmap.width - crop) / 2, (bitmap.height - crop) / 2, crop, crop];
        context.globalAlpha = opacity;
        const square = [column * span + gap, line * span + gap, span - 2 * gap, span - 2 * gap];
        context.drawImage(bitmap, ...source, ...square);
        if (this.#selected?.levels[level].counts[line * side + column]) context.strokeRect(...square);
      }
    }
    return ids;
  }
}
