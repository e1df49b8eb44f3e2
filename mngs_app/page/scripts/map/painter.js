// Drawing the map: a square of its cluster's colour for each image, and thumbnails over them.
import { clusterColour } from "../format.js";
import { buildPyramid } from "./pyramid.js";
import { Tiles } from "./tiles.js";

const SMALLEST_TILE = 26;
const MOST_TILES = 1800;
// A block that is nearly all sea keeps its coloured squares, so that the coasts stay true.
const LEAST_SHARE = 0.2;
const DISTRICTS = 16;

export class Painter {
  images = true;
  marked = -1;
  #frame = 0;

  constructor(canvas, atlas, camera, batch, signal) {
    Object.assign(this, { canvas, atlas, camera });
    this.levels = buildPyramid(atlas);
    this.ground = paintGround(atlas);
    this.tiles = new Tiles(batch, signal, () => this.invalidate());
    const watcher = new ResizeObserver(() => this.invalidate());
    watcher.observe(canvas);
    signal.addEventListener("abort", () => watcher.disconnect());
  }

  invalidate() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.canvas.isConnected) this.#draw();
    });
  }

  /** The image that is drawn at a point of the canvas, or -1. */
  imageAt(x, y) {
    const [column, line] = this.camera.toMap(x, y).map(Math.floor);
    if (column < 0 || line < 0 || column >= this.atlas.width || line >= this.atlas.height) return -1;
    const level = this.images ? this.#level() : 0;
    const tiled = this.#tileOf(level, column >> level, line >> level);
    return tiled >= 0 ? tiled : this.#tileOf(0, column, line);
  }

  #level() {
    const smallest = Math.max(SMALLEST_TILE, Math.sqrt((this.canvas.clientWidth * this.canvas.clientHeight) / MOST_TILES));
    const level = Math.ceil(Math.log2(smallest / this.camera.scale));
    return Math.min(Math.max(level, 0), this.levels.length - 1);
  }

  #tileOf(level, column, line) {
    const { side, shown, counts } = this.levels[level];
    return counts[line * side + column] >= LEAST_SHARE * 4 ** level ? shown[line * side + column] : -1;
  }

  #draw() {
    const { canvas, camera, atlas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((v) => Math.round(v * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    const [left, top] = camera.toMap(0, 0);
    const scale = camera.scale * devicePixelRatio;
    context.reset();
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    context.imageSmoothingEnabled = scale < 1;
    context.globalAlpha = this.images ? 0.3 : 1;
    context.drawImage(this.ground, 0, 0);
    Object.assign(context, { imageSmoothingEnabled: true, globalAlpha: 1 });
    this.tiles.want(this.images ? this.#drawTiles(context, left, top) : []);
    if (this.marked >= 0) {
      Object.assign(context, { strokeStyle: "#f0578b", lineWidth: 5 / camera.scale });
      context.strokeRect(atlas.columns[this.marked], atlas.lines[this.marked], 1, 1);
    }
    if (!this.images) this.#drawNumbers(context, left, top);
  }

  #drawNumbers(context, left, top) {
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(context, { font: "600 13px system-ui", textAlign: "center", textBaseline: "middle" });
    for (const [cluster, [column, line]] of (this.centres ??= clusterCentres(this.atlas))) {
      const [x, y] = [column + 0.5 - left, line + 0.5 - top].map((cells) => cells * this.camera.scale);
      context.fillStyle = "#14141cd8";
      context.beginPath();
      context.arc(x, y, 14, 0, 2 * Math.PI);
      context.fill();
      context.fillStyle = "#fff";
      context.fillText(cluster, x, y + 1);
    }
  }

  /** Returns the ids in sight. */
  #drawTiles(context, left, top) {
    const [right, bottom] = this.camera.toMap(this.canvas.clientWidth, this.canvas.clientHeight);
    const level = this.#level();
    const span = 2 ** level;
    const first = (edge) => Math.max(Math.floor(edge / span), 0);
    const last = (edge) => Math.min(Math.floor(edge / span), this.levels[level].side - 1);
    const gap = 0.035 * span;
    const ids = [];
    for (let line = first(top); line <= last(bottom); line++) {
      for (let column = first(left); column <= last(right); column++) {
        const id = this.atlas.ids[this.#tileOf(level, column, line)];
        if (!id) continue;
        ids.push(id);
        const bitmap = this.tiles.get(id);
        if (!bitmap) continue;
        const crop = Math.min(bitmap.width, bitmap.height);
        const source = [(bitmap.width - crop) / 2, (bitmap.height - crop) / 2, crop, crop];
        context.drawImage(bitmap, ...source, column * span + gap, line * span + gap, span - 2 * gap, span - 2 * gap);
      }
    }
    return ids;
  }
}

/** For each cluster, the middle of its images in the district that holds the most of them. */
function clusterCentres({ width, columns, lines, clusters }) {
  const district = (cell) => Math.floor((DISTRICTS * cell) / width);
  const tallies = new Map();
  clusters.forEach((cluster, at) => {
    const key = (cluster * DISTRICTS + district(columns[at])) * DISTRICTS + district(lines[at]);
    const tally = tallies.get(key) ?? tallies.set(key, { cluster, count: 0, x: 0, y: 0 }).get(key);
    tally.count++;
    tally.x += columns[at];
    tally.y += lines[at];
  });
  const fullestLast = [...tallies.values()].sort((one, other) => one.count - other.count);
  return new Map(fullestLast.map(({ cluster, count, x, y }) => [cluster, [x / count, y / count]]));
}

/** One pixel a cell. */
function paintGround({ width, height, columns, lines, clusters }) {
  const ground = new OffscreenCanvas(width, height);
  const context = ground.getContext("2d", { willReadFrequently: true });
  const palette = new Map();
  for (const cluster of new Set(clusters)) {
    context.fillStyle = clusterColour(cluster);
    context.fillRect(0, 0, 1, 1);
    palette.set(cluster, context.getImageData(0, 0, 1, 1).data);
  }
  const pixels = context.createImageData(width, height);
  clusters.forEach((cluster, at) => pixels.data.set(palette.get(cluster), 4 * (lines[at] * width + columns[at])));
  context.putImageData(pixels, 0, 0);
  return ground.transferToImageBitmap();
}
