// The map's thumbnails: fetched a few at a time, only while in sight, and kept up to a limit.
import { thumbnailUrl } from "../api.js";

const AT_ONCE = 6;
const KEPT = 4000;

export class Tiles {
  #bitmaps = new Map();
  #wanted = [];
  #loading = new Set();

  constructor(signal, onLoad) {
    Object.assign(this, { signal, onLoad });
  }

  get(id) {
    return this.#bitmaps.get(id);
  }

  /** These are in sight, and no others. */
  want(ids) {
    this.#wanted = ids.filter((id) => !this.#bitmaps.has(id) && !this.#loading.has(id)).reverse();
    if (this.#bitmaps.size > KEPT) {
      const inSight = new Set(ids);
      for (const id of [...this.#bitmaps.keys()].slice(0, KEPT / 4)) {
        if (inSight.has(id)) continue;
        this.#bitmaps.get(id)?.close();
        this.#bitmaps.delete(id);
      }
    }
    this.#start();
  }

  #start() {
    while (this.#loading.size < AT_ONCE && this.#wanted.length && !this.signal.aborted) {
      this.#load(this.#wanted.pop());
    }
  }

  async #load(id) {
    this.#loading.add(id);
    const bitmap = await fetch(thumbnailUrl(id))
      .then((response) => response.blob())
      .then(createImageBitmap)
      .catch(() => null);
    this.#bitmaps.set(id, bitmap);
    this.#loading.delete(id);
    this.onLoad();
    this.#start();
  }
}
