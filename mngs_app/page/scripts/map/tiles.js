// The map's thumbnails: fetched in batches, only while in sight, and kept up to a limit.
import { request } from "../api.js";

const AT_ONCE = 3;
const KEPT = 4000;
const RETRY_MS = 2000;

export class Tiles {
  #bitmaps = new Map();
  #wanted = [];
  #loading = new Set();
  #requests = 0;
  #stop = new AbortController();
  signal = this.#stop.signal;
  onLoad = () => {};

  constructor(batch) {
    this.batch = batch;
  }

  close() {
    this.#stop.abort();
    this.#bitmaps.forEach((bitmap) => bitmap?.close());
  }

  get(id) {
    return this.signal.aborted ? null : this.#bitmaps.get(id);
  }

  /** These are in sight, and no others. */
  want(ids) {
    this.#wanted = ids.filter((id) => !this.#bitmaps.has(id) && !this.#loading.has(id));
    if (this.#bitmaps.size > KEPT) {
      const inSight = new Set(ids);
      for (const id of [...this.#bitmaps.keys()].filter((id) => !inSight.has(id)).slice(0, KEPT / 4)) {
        this.#bitmaps.get(id)?.close();
        this.#bitmaps.delete(id);
      }
    }
    while (this.#requests < AT_ONCE && this.#wanted.length && !this.signal.aborted) {
      this.#load(this.#wanted.splice(0, this.batch));
    }
  }

  /** Ends with a new frame, which asks for whatever is wanted by then. */
  async #load(ids) {
    this.#requests++;
    for (const id of ids) this.#loading.add(id);
    try {
      const form = await (await request("thumbnails", { id: ids }, { signal: this.signal })).formData();
      const keep = async (id) => this.#bitmaps.set(id, form.has(id) ? await createImageBitmap(form.get(id)) : null);
      await Promise.all(ids.map(keep));
    } catch {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    for (const id of ids) this.#loading.delete(id);
    this.#requests--;
    this.onLoad();
  }
}
