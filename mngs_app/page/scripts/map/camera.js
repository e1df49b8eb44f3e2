// Which part of the map is in sight: the cell at the centre, and the pixels that a cell takes.
import { clamp } from "../format.js";

const LARGEST_CELL = 220;
const CONTROLS = 72;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;

  constructor(canvas, { width, height }, onChange) {
    Object.assign(this, { canvas, width, height, onChange });
  }

  /** The place on the map under a point of the canvas. */
  toMap(x, y) {
    const { clientWidth, clientHeight } = this.canvas;
    return [this.x + (x - clientWidth / 2) / this.scale, this.y + (y - clientHeight / 2) / this.scale];
  }

  fit([left, top, right, bottom] = [0, 0, this.width, this.height]) {
    const { clientWidth, clientHeight } = this.canvas;
    const room = Math.max(clientHeight - 2 * CONTROLS, clientHeight / 2);
    const scale = Math.min((0.94 * clientWidth) / (right - left), room / (bottom - top));
    this.moveTo((left + right) / 2, (top + bottom) / 2, scale);
  }

  pan(right, down) {
    this.moveTo(this.x + right / this.scale, this.y + down / this.scale, this.scale);
  }

  /** The place under the given point stays under it. */
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const [fixedX, fixedY] = this.toMap(x, y);
    const scale = this.#allowed(this.scale * factor);
    const kept = this.scale / scale;
    this.moveTo(fixedX + (this.x - fixedX) * kept, fixedY + (this.y - fixedY) * kept, scale);
  }

  moveTo(x, y, scale) {
    Object.assign(this, { x: clamp(x, 0, this.width), y: clamp(y, 0, this.height), scale: this.#allowed(scale) });
    this.onChange();
  }

  #allowed(scale) {
    const whole = Math.min(this.canvas.clientWidth / this.width, this.canvas.clientHeight / this.height);
    return clamp(scale, whole / 2, LARGEST_CELL);
  }
}
