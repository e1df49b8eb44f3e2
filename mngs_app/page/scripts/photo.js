// An image shows its stored thumbnail at once, and a sharper copy if it stays in sight.
import { previewUrl, thumbnailUrl } from "./api.js";
import { connection } from "./connection.js";
import { h } from "./dom.js";
import { on } from "./events.js";

const THUMBNAIL_SIDE = 128;
const CARD_SIDE = 400;
export const LARGEST_SIDE = 2048;
// Each sharper copy costs the server a decode, and the browser one of its six connections.
const AT_ONCE = 2;
const DWELL_MS = 150;
const waiting = new Set();
const sharpened = new Set();
let running = 0;
let dwelling;

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) waiting.add(target);
    else waiting.delete(target);
  }
  clearTimeout(dwelling);
  dwelling = setTimeout(() => {
    dwelling = null;
    sharpenSome();
  }, DWELL_MS);
});

/** The largest go first. */
function sharpenSome() {
  if (dwelling || connection !== "online") return;
  for (const image of [...waiting].sort((one, other) => other.dataset.side - one.dataset.side)) {
    if (running === AT_ONCE) return;
    waiting.delete(image);
    watcher.unobserve(image);
    const whole = image.naturalWidth && Math.max(image.naturalWidth, image.naturalHeight) < THUMBNAIL_SIDE;
    if (image.isConnected && !whole) sharpen(image);
  }
}

async function sharpen(image) {
  running++;
  const sharp = Object.assign(new Image(), { fetchPriority: "low", src: image.dataset.sharp });
  await sharp.decode().then(
    () => sharpened.add((image.src = image.dataset.sharp)),
    () => {},
  );
  running--;
  sharpenSome();
}

export function photo(id, alt = "", side = CARD_SIDE) {
  const sharp = previewUrl(id, side);
  const image = h("img.photo", { loading: "lazy", alt, draggable: "false", "data-sharp": sharp, "data-side": side });
  image.src = sharpened.has(sharp) ? sharp : thumbnailUrl(id);
  if (!sharpened.has(sharp)) watcher.observe(image);
  return image;
}

on("connection", () => {
  if (connection !== "online") return;
  for (const image of document.images) {
    if (image.complete && !image.naturalWidth) image.src = image.getAttribute("src");
  }
  sharpenSome();
});
