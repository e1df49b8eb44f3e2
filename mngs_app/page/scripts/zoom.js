// A zoom that any number of images share, so that each shows the same part.
import { h } from "./dom.js";
import { clamp } from "./format.js";
import { followGestures } from "./gestures.js";

const LARGEST = 16;
const CLICK_ZOOM = 3;
const SWIPE = 60;

export class Zoom {
  #frames = new Set();
  // The corner in sight, as shares of a frame's width and height.
  x = 0;
  y = 0;
  scale = 1;

  /** An element that shows `image` under this zoom. A swipe across all of it calls `swipe(1 or -1)`. */
  frame(image, swipe) {
    const frame = h("div.zoom-frame", {}, image);
    const shares = (x, y) => [x / frame.clientWidth, y / frame.clientHeight];
    const camera = {
      pan: (x, y) => this.pan(...shares(x, y)),
      zoom: (factor, x, y) => this.zoom(factor, ...shares(x, y)),
    };
    const end = ([from], [to]) => Math.abs(from - to) > SWIPE && swipe?.(Math.sign(from - to));
    followGestures(frame, camera, {
      pick: (x, y) => camera.zoom(this.scale > 1 ? 0 : CLICK_ZOOM, x, y),
      grab: () => this.scale === 1 && { end },
    });
    this.#frames.add(frame);
    this.pan(0, 0);
    return frame;
  }

  pan(right, down) {
    const within = (corner) => clamp(corner, 0, 1 - 1 / this.scale);
    [this.x, this.y] = [within(this.x + right / this.scale), within(this.y + down / this.scale)];
    for (const frame of this.#frames) {
      frame.classList.toggle("zoomed", this.scale > 1);
      frame.firstChild.style.transform = `scale(${this.scale}) translate(${-100 * this.x}%, ${-100 * this.y}%)`;
    }
  }

  /** The place under the given point stays under it. */
  zoom(factor, x = 0.5, y = 0.5) {
    const former = this.scale;
    this.scale = clamp(former * factor, 1, LARGEST);
    const growth = this.scale / former - 1;
    this.pan(x * growth, y * growth);
  }
}
