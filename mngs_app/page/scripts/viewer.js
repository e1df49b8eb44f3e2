// The dialog about one image.
import { get } from "./api.js";
import { openDialog } from "./dialog.js";
import { facts, h } from "./dom.js";
import { bytes, count, fileName, moment } from "./format.js";
import { icon } from "./icons.js";
import { photo } from "./photo.js";
import { freshSearch, link } from "./route.js";
import { toast } from "./states.js";

export async function openViewer({ id, path, view_scores: scores }) {
  try {
    const about = await get(`images/${id}`);
    const name = fileName(path ?? about.files[0].path);
    const words = h("div.stack", {}, h("h2", {}, name), links(id), summary(about), likeness(scores), files(about));
    openDialog(name, h("div.viewer", {}, photo(id, name, 1600), words));
  } catch (error) {
    toast(error.message);
  }
}

function links(id) {
  return h(
    "div.row",
    {},
    h("a.button.primary", { href: link("search", freshSearch({ id })) }, icon("search"), "Find similar"),
    h("a.button", { href: link("map", { id }) }, icon("map"), "On the map"),
  );
}

function summary({ id, width, height, format, captured, cluster, component }) {
  const place = (params, text) => h("a.link", { href: link("clusters", params) }, text);
  return facts([
    ["Size", `${width} × ${height}`],
    ["Format", format],
    ["Taken", captured?.replace("T", " ")],
    ["Cluster", [place({ cluster }, `${cluster}`), ", ", place({ cluster, component }, `component ${component}`)]],
    ["Id", h("code", {}, id)],
  ]);
}

function likeness(scores) {
  if (!scores) return null;
  const line = ([view, value]) =>
    h("label.slider", {}, h("span.clip", {}, view), h("progress", { value: Math.max(value, 0) }), h("output.number", {}, value.toFixed(2)));
  return h("div.stack.tight", {}, h("h3", {}, "Likeness to the query"), Object.entries(scores).map(line));
}

function files({ files, file_count: total }) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const file = ({ path, size, modified, metadata }) => [
    h("code.path", {}, path),
    h("p.faint.small", {}, [bytes(size), modified && moment(modified)].filter(Boolean).join(" · ")),
    facts(Object.entries(metadata).map(([key, value]) => [key, text(value)])),
  ];
  const title = total === 1 ? "File" : count(total, "identical file");
  const rest = total > files.length && h("p.faint", {}, `and ${count(total - files.length, "other")}`);
  return h("div.stack.tight", {}, h("h3", {}, title), files.map(file), rest);
}
