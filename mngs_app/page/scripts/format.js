// Numbers, names and colours as the page shows them.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);
export const moment = (iso) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function bytes(value) {
  const step = Math.min(Math.floor(Math.log10(value || 1) / 3), 4);
  return `${(value / 1000 ** step).toFixed(step ? 1 : 0)} ${["bytes", "kB", "MB", "GB", "TB"][step]}`;
}

/** A path without the source's folder, where there is only one source. */
export function shortPath(path, { roots }) {
  const root = `${roots[0]}/`;
  return roots.length === 1 && path.startsWith(root) ? path.slice(root.length) : path;
}

/** Steps of the golden angle keep clusters with near numbers apart. */
export const clusterColour = (cluster) =>
  `oklch(${[0.68, 0.76, 0.6][cluster % 3]} 0.15 ${(275 + cluster * 137.5) % 360})`;
