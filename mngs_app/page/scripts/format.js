// Numbers, names and colours as the page shows them.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? "" : ".");
export const issueName = (issue) => capital(issue.replaceAll("_", " "));
export const clusterName = ({ cluster, name, named_by }) =>
  name === `${cluster}` ? `Cluster ${cluster}` : capital(name) + (named_by === "model" ? "?" : "");
export const moment = (iso) => new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function bytes(value) {
  const step = Math.min(Math.floor(Math.log10(value || 1) / 3), 4);
  return `${(value / 1000 ** step).toFixed(step ? 1 : 0)} ${["bytes", "kB", "MB", "GB", "TB"][step]}`;
}

/** A path within its source. Where there are several, it starts with that one's name. */
export function shortPath(path, { roots }) {
  const root = roots.find((root) => path.startsWith(`${root}/`));
  return root ? path.slice(roots.length === 1 ? root.length + 1 : root.lastIndexOf("/") + 1) : path;
}

/** The folder of a `shortPath`. */
export const folderOf = (path, index) => shortPath(path, index).split("/").slice(0, -1).join("/");

/** Steps of the golden angle keep clusters with near numbers apart. */
export const clusterColour = (cluster) =>
  `oklch(${[0.68, 0.76, 0.6][cluster % 3]} 0.15 ${(275 + cluster * 137.5) % 360})`;

const VIEW_NAMES = {
  color: "Colours",
  hog: "Shapes",
  gist: "Layout",
  lbp: "Textures",
  dinov2: "Subject",
  "dinov2-fast": "Subject",
  light: "Subject",
  mobilenet: "Objects",
  siglip: "Meaning",
};

/** What a view of the index compares, in plain words. */
export const viewName = (view) => VIEW_NAMES[view] ?? view;
