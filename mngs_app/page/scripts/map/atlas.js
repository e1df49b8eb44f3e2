// Where each image lies on the map, and what follows from that.
import { buildPyramid } from "./pyramid.js";

const DISTRICTS = 16;
// An image is shown with at least this many cells around it, across and down.
const MARGINS = [5, 3];

export class Atlas {
  #centres;

  /** `layout` is what `/api/map` gives: image i has `ids[i]`, `columns[i]`, `lines[i]` and `clusters[i]`. */
  constructor(layout) {
    Object.assign(this, layout);
    this.levels = buildPyramid(this);
  }

  /** The positions of the images whose ids are in a set. */
  find(ids) {
    return ids.size ? [...this.ids.keys().filter((at) => ids.has(this.ids[at]))] : [];
  }

  /** The positions of the images whose cells meet a rectangle, given by two corners. */
  within([x0, y0], [x1, y1]) {
    const between = (cell, one, other) => cell + 1 > Math.min(one, other) && cell < Math.max(one, other);
    return [...this.ids.keys().filter((at) => between(this.columns[at], x0, x1) && between(this.lines[at], y0, y1))];
  }

  nearest(x, y) {
    let [best, least] = [0, Infinity];
    for (let at = 0; at < this.ids.length; at++) {
      const distance = (this.columns[at] + 0.5 - x) ** 2 + (this.lines[at] + 0.5 - y) ** 2;
      if (distance < least) [best, least] = [at, distance];
    }
    return best;
  }

  /** The rectangle around some images, without the share `strays` of them on each side. */
  around(positions, strays = 0) {
    const [[left, right], [top, bottom]] = [this.columns, this.lines].map((cells, axis) => {
      const sorted = Int32Array.from(positions, (at) => cells[at]).sort();
      const skipped = Math.floor(sorted.length * strays);
      return [sorted[skipped] - MARGINS[axis], sorted.at(-1 - skipped) + 1 + MARGINS[axis]];
    });
    return [left, top, right, bottom];
  }

  /** For each cluster, the middle of its images in the district that holds the most; the fullest first. */
  get centres() {
    if (this.#centres) return this.#centres;
    const district = (cell) => Math.floor((DISTRICTS * cell) / this.width);
    const groups = Map.groupBy(
      this.ids.keys(),
      (at) => (this.clusters[at] * DISTRICTS + district(this.columns[at])) * DISTRICTS + district(this.lines[at]),
    );
    this.#centres = new Map();
    for (const group of [...groups.values()].sort((one, other) => other.length - one.length)) {
      const middle = (cells) => group.reduce((sum, at) => sum + cells[at], 0) / group.length + 0.5;
      const cluster = this.clusters[group[0]];
      if (!this.#centres.has(cluster)) this.#centres.set(cluster, [middle(this.columns), middle(this.lines)]);
    }
    return this.#centres;
  }

  /** A bitmap of one pixel a cell, in which the images at `positions` have `colourOf(position)`. */
  paint(positions, colourOf) {
    const canvas = new OffscreenCanvas(this.width, this.height);
    const context = canvas.getContext("2d", { willReadFrequently: true });
    const pixels = context.createImageData(this.width, this.height);
    const palette = new Map();
    for (const at of positions) {
      const colour = colourOf(at);
      if (!palette.has(colour)) {
        context.fillStyle = colour;
        context.fillRect(0, 0, 1, 1);
        palette.set(colour, context.getImageData(0, 0, 1, 1).data);
      }
      pixels.data.set(palette.get(colour), 4 * (this.lines[at] * this.width + this.columns[at]));
    }
    context.putImageData(pixels, 0, 0);
    return canvas.transferToImageBitmap();
  }
}
