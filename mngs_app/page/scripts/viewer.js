// One image, large, over the view. The address names it as `open`, so Back closes it.
// It is no modal dialog, so that messages and their Undo stay within reach.
import { get } from "./api.js";
import { sourceOf } from "./card.js";
import { describeImage } from "./details.js";
import { fill, h } from "./dom.js";
import { on } from "./events.js";
import { tool } from "./icons.js";
import { listOf, positionOf } from "./pager.js";
import { LARGEST_SIDE, photo } from "./photo.js";
import { change, currentRoute } from "./route.js";
import { failure } from "./states.js";
import { Zoom } from "./zoom.js";

const app = document.getElementById("app");
const cards = () => [...app.querySelectorAll(".card[data-id]")];
let viewer;

export const openViewer = (id) => change({ open: id }, { state: { opened: true } });

export function followOpenImage() {
  on("route", ({ detail }) => detail.again || update());
  on("drawn", update);
}

function update() {
  const id = currentRoute().params.open;
  if (id) return (viewer ??= new Viewer()).show(id);
  viewer?.remove();
  viewer = null;
}

/** The second click of a double click lands on the viewer that the first one opened. */
function skipSecond(event) {
  if (event.detail < 2) return;
  event.stopPropagation();
  event.preventDefault();
}

class Viewer {
  #opener = document.activeElement;
  #loading;
  #zoom;
  #card;
  #position;
  #picture = h("div.picture");
  #side = h("div.stack.side", { id: "side" });
  #steps = [-1, 1].map((step) => {
    const [name, label, key] = step < 0 ? ["previous", "Previous", "ArrowLeft"] : ["next", "Next", "ArrowRight"];
    return tool(name, label, () => this.#step(step), { class: `tool ${name}`, "data-key": key });
  });

  constructor() {
    const close = () => (history.state?.opened ? history.back() : change({}, { replace: true }));
    const tools = [
      tool("minus", "Zoom out", () => this.#zoom.zoom(1 / 1.6), { "data-key": "-" }),
      tool("plus", "Zoom in", () => this.#zoom.zoom(1.6), { "data-key": "+" }),
      tool("close", "Close", close, { "data-key": "Escape" }),
    ];
    const stage = h("div.stage", {}, this.#picture, this.#steps, h("div.row.corner", {}, tools));
    this.element = h("dialog.viewer", { "aria-label": "Image", open: true, tabindex: -1 }, stage, this.#side);
    this.element.addEventListener("click", skipSecond, { capture: true, once: true });
    app.inert = true;
    app.after(this.element);
    this.element.focus();
  }

  async show(id) {
    // Identical files have one id, so the card at hand comes before the first with that id.
    const atHand = [this.#card, this.#opener.closest(".card")].filter((card) => card?.isConnected);
    this.#card = [...atHand, ...cards()].find((card) => card.dataset.id === id);
    if (this.#card) this.#position = positionOf(this.#card);
    this.#steps.forEach((button, at) => (button.ariaDisabled = !this.#neighbour(at ? 1 : -1)));
    if (id !== this.element.dataset.id) {
      this.element.dataset.id = id;
      this.#zoom = new Zoom();
      fill(
        this.#picture,
        this.#zoom.frame(photo(id, "The image", LARGEST_SIDE), (step) => this.#step(step)),
      );
      // Until the next ones come, the last image's buttons must decide nothing.
      this.#side.inert = true;
    }
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    const content = await get(`images/${encodeURIComponent(id)}`, {}, signal).then(
      (about) => describeImage(about, sourceOf(this.#card), signal),
      (error) => failure(error, () => this.show(id)),
    );
    if (signal.aborted) return;
    fill(this.#side, content);
    this.#side.inert = false;
    if (document.activeElement === document.body) this.element.focus();
  }

  remove() {
    this.#loading.abort();
    this.element.remove();
    app.inert = false;
    ((this.#card ?? this.#neighbour(1))?.querySelector("a") ?? this.#opener).focus({ preventScroll: true });
  }

  #neighbour(step) {
    const all = cards();
    if (this.#card) return all[all.indexOf(this.#card) + step];
    // A decision took the image off the list, and the next one has moved up.
    return all.find((card) => positionOf(card) === this.#position + Math.min(step, 0));
  }

  /** The list scrolls along behind, which loads its pages and keeps the place. */
  async #step(step) {
    if (this.#card && !this.#neighbour(step)) await listOf(this.#card)?.settled();
    const card = this.#neighbour(step);
    if (!card || !this.element.isConnected) return;
    (this.#card = card).scrollIntoView({ block: "nearest" });
    change({ open: card.dataset.id }, { replace: true });
  }
}
