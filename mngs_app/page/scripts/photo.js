// An image shows its stored thumbnail at once, and a sharper copy if it stays in sight.
import { previewUrl, thumbnailUrl } from "./api.js";
import { h } from "./dom.js";

// Each sharper copy costs the server a decode, and the browser one of its six connections.
const AT_ONCE = 2;
const DWELL_MS = 200;
const waiting = new Set();
let running = 0;

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) waiting.add(target);
    else waiting.delete(target);
  }
  setTimeout(sharpenSome, DWELL_MS);
});

function sharpenSome() {
  for (const image of waiting) {
    if (running === AT_ONCE) return;
    waiting.delete(image);
    watcher.unobserve(image);
    if (image.isConnected) sharpen(image);
  }
}

async function sharpen(image) {
  running++;
  const sharp = Object.assign(new Image(), { fetchPriority: "low", src: image.dataset.sharp });
  await sharp.decode().then(() => (image.src = sharp.src), () => {});
  running--;
  sharpenSome();
}

export function photo(id, alt = "", side = 400) {
  const attributes = { loading: "lazy", src: thumbnailUrl(id), alt, draggable: "false" };
  const image = h("img.photo", { ...attributes, "data-sharp": previewUrl(id, side) });
  watcher.observe(image);
  return image;
}
