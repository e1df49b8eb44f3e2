import { h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  clusters: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  map: "M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14",
  duplicates: "M9 9h11v11H9zM5 15H4V4h11v1",
  audit: "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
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
  previous: "M15 5l-7 7 7 7",
  down: "M6 9l6 6 6-6",
  tag: "M3 4h8l10 10-7 7L3 11zM7.5 8h.01",
  label: "M3 6h13l5 6-5 6H3z",
  copy: "M9 3h6v4H9zM9 5H5v16h14V5h-4",
  list: "M9 6h11M9 12h11M9 18h11M4 6h.01M4 12h.01M4 18h.01",
  select: "M4 4h16v16H4zM8 12l3 3 5-6",
  region: "M4 6V4h2M10 4h3M17 4h2v3M4 10v3M4 17v2h3M11 11l4 10 2-4 4-2z",
  undo: "M9 5 4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  sliders: "M4 7h9M17 7h3M15 4v6M4 17h3M11 17h9M9 14v6",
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
  return h("button.tool", { type: "button", title: label, "aria-label": label, onclick, ...attributes }, icon(name));
}

/** A button that shows an icon and its words. */
export function button(name, label, onclick, attributes = {}) {
  return h("button.button", { type: "button", onclick, ...attributes }, icon(name), h("span", {}, label));
}

export const linkButton = (name, label, href) => h("a.button", { href }, icon(name), h("span", {}, label));
