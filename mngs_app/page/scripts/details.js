// What the viewer says about an image, and what it offers to do with it.
import { get } from "./api.js";
import { facts, fill, h } from "./dom.js";
import { bytes, clusterName, count, fileName, issueName, moment, viewName } from "./format.js";
import { button, linkButton, tool } from "./icons.js";
import { askForLabel, askForTag, mark } from "./marks.js";
import { addExample, currentSearch, freshSearch, hasQuery } from "./query.js";
import { go, link } from "./route.js";
import { select, selection } from "./selection.js";
import { index } from "./served.js";
import { attempt } from "./states.js";

/** `about` is the server's answer; `item` and `controls` are those of the image's card, if it has one. */
export function describeImage(about, { item, controls } = {}, signal) {
  const name = fileName(item?.path ?? about.files[0].path);
  return [
    h("h2", {}, name),
    actions(about),
    controls?.(),
    marks(about),
    files(about),
    summary(about, signal),
    likeness(item?.view_scores),
  ];
}

function actions({ id }) {
  const onchange = ({ target }) => select([id], target.checked);
  const box = h("input", { type: "checkbox", checked: selection.has(id), "data-key": " ", onchange });
  return h(
    "div.row",
    {},
    button("search", "Find similar", () => go(freshSearch({ id })), { class: "button primary", "data-key": "s" }),
    linkButton("map", "Map", link("map", { id })),
    h("label.button.pick", {}, box, "Select"),
    hasQuery(currentSearch()) && [
      button("plus", "More like this", () => addExample("like", id)),
      button("minus", "Less like this", () => addExample("unlike", id)),
    ],
  );
}

function marks({ id, label, tags }) {
  const chip = (text, kind, value) => {
    const remove = attempt(() => mark([id], kind, value, `Removed ${text}.`));
    return h(
      "span.chip.set",
      {},
      h("span.clip", {}, text),
      !index.read_only && tool("close", `Remove ${text}`, remove),
    );
  };
  const adding = [
    button("tag", "Tag", () => askForTag([id]), { class: "chip", "data-key": "g" }),
    button("label", "Label", () => askForLabel([id]), { class: "chip", "data-key": "l" }),
  ];
  return h(
    "div.row",
    {},
    label && chip(label, "clear", "label"),
    tags.map((tag) => chip(`#${tag}`, "untag", tag)),
    !index.read_only && adding,
  );
}

function files({ files, file_count: total }) {
  const file = ({ path, size, modified, metadata, verdict }) => [
    h("code.path", {}, path),
    h(
      "p.faint.small",
      {},
      [bytes(size), modified && moment(modified), verdict && `marked ${verdict}`].filter(Boolean).join(" · "),
    ),
    facts(asText(metadata)),
  ];
  const title = total === 1 ? "File" : count(total, "identical file");
  const rest = total > files.length && h("p.faint", {}, `and ${count(total - files.length, "other")}`);
  return h("div.stack.tight", {}, h("h3", {}, title), files.map(file), rest);
}

function summary({ id, width, height, format, captured, cluster, cluster_name: name, properties }, signal) {
  const found = h("span");
  const showIssues = ({ issues }) =>
    fill(
      found,
      issues ? issues.map(issueName).join(", ") || "None" : h("a.link", { href: link("audit") }, "Run the audit"),
    );
  get(`images/${id}/issues`, {}, signal).then(showIssues, () => {});
  const list = facts([
    ["Size", `${width} × ${height}, ${format}`],
    ["Taken", captured?.replace("T", " ")],
    ...asText(properties).map(([key, value]) => [issueName(key), value]),
    ["Cluster", h("a.link", { href: link("clusters", { cluster, fit: index.fit }) }, clusterName({ cluster, name }))],
    ["Issues", found],
    ["Id", h("code", {}, id)],
  ]);
  return h("div.stack.tight", {}, h("h3", {}, "Image"), list);
}

function likeness(scores) {
  if (!scores) return null;
  const line = ([view, value]) =>
    h(
      "label.slider",
      {},
      h("span.clip", {}, viewName(view)),
      h("progress", { value: Math.max(value, 0) }),
      h("span.number", {}, value.toFixed(2)),
    );
  return h("div.stack.tight", {}, h("h3", {}, "Likeness to the query"), Object.entries(scores).map(line));
}

function asText(values) {
  const text = (value) =>
    Array.isArray(value) ? value.map(text).join(", ") : typeof value === "string" ? value : JSON.stringify(value);
  return Object.entries(values)
    .filter(([, value]) => value != null && value.length !== 0)
    .map(([key, value]) => [key, text(value)]);
}
