import { h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  clusters: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  map: "M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14",
  duplicates: "M9 9h11v11H9zM5 15H4V4h11v1",
  outliers: "M4 13h3v3H4zM4 20h3M11 20h.1M11 16h.1M17 3l4 4-4 4-4-4z",
  versions: `${RING}M12 7v5l3 2`,
  upload: "M12 15V4M7 9l5-5 5 5M4 15v5h16v-5",
  download: "M12 4v11M7 10l5 5 5-5M4 16v4h16v-4",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  close: "M6 6l12 12M18 6 6 18",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  info: `${RING}M12 11v5M12 8h.01`,
  alert: "M12 4l9 16H3zM12 10v4M12 17h.01",
  check: "M5 13l4.5 4.5L19 7",
  next: "M9 5l7 7-7 7",
  theme: "M20 14A8.5 8.5 0 0 1 10 4a8.5 8.5 0 1 0 10 10z",
  keys: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

/** A button that shows only an icon. */
export function tool(name, label, onclick, attributes = {}) {
  return h("button.tool", { title: label, "aria-label": label, onclick, ...attributes }, icon(name));
}
