// One group's files side by side, under one zoom, with what differs between them.
import { h, heading } from "../dom.js";
import { bytes, capital, count, fileName, folderOf, moment } from "../format.js";
import { icon, tool } from "../icons.js";
import { paged } from "../pager.js";
import { LARGEST_SIDE, photo } from "../photo.js";
import { change, linkWith } from "../route.js";
import { index } from "../served.js";
import { Zoom } from "../zoom.js";
import { decisions, keepBox, kindBadge, reason, tally } from "./decisions.js";

const listed = new Intl.ListFormat("en");
// The zoom outlasts the new drawing that follows each decision.
let zoomed = {};

export async function comparison(visit, scope) {
  const { compare, open_at } = visit.params;
  const zoom = new Zoom();
  if (zoomed.compare === compare) Object.assign(zoom, zoomed.zoom);
  zoomed = { compare, zoom };
  const load = (offset, limit) =>
    visit.ask(`review/${encodeURIComponent(compare)}`, { ...scope, open_at, offset, limit });
  const opening = await load(0, 24);
  const { group, results } = opening;
  const model = factsOf(results.find(({ kind }) => !kind) ?? results[0]);
  const shared = Object.keys(model).filter((name) => results.every((file) => factsOf(file)[name] === model[name]));
  const draw = (file) => pane(file, { group, scope, zoom, model, shared });
  const { element } = await paged(visit, (offset, limit) => (offset ? load(offset, limit) : opening), draw, {
    layout: "panes",
    size: 24,
  });

  const stepTo = (id) => change({ compare: id }, { replace: true });
  const step = (name, label, key, id) => tool(name, label, () => stepTo(id), { disabled: !id, "data-key": key });
  const isOnShow = () => location.hash.includes(compare);
  const tools = [
    tool("minus", "Zoom out", () => zoom.zoom(1 / 1.6), { "data-key": "-" }),
    tool("plus", "Zoom in", () => zoom.zoom(1.6), { "data-key": "+" }),
    step("previous", "Previous group", "ArrowLeft", group.before),
    step("next", "Next group", "ArrowRight", group.after),
  ];
  const same =
    shared.length > 0 &&
    `The same in ${results.length < group.file_count ? "the first" : "all"}: ${shared.map((name) => `${name.toLowerCase()} ${model[name]}`).join(" · ")}`;
  return [
    h(
      "div.row.steps",
      {},
      h("a.chip", { href: linkWith({ compare: null }) }, icon("previous"), "All groups"),
      h("span.grow"),
      tools,
    ),
    heading(
      `${count(group.file_count, "file")} side by side`,
      h("span.row", {}, tally(group)),
      decisions(group, scope, () => group.after && isOnShow() && stepTo(group.after)),
    ),
    element,
    same && h("p.faint.small.path", {}, same),
  ];
}

function factsOf({ path, width, height, size, format, modified, properties, metadata, label, tags }) {
  const { sidecar, ...columns } = metadata;
  const text = (value) =>
    typeof value === "object" && !Array.isArray(value) ? JSON.stringify(value) : [value].flat().join(", ");
  const more = Object.entries({ ...columns, ...properties }).map(([name, value]) => [
    capital(name),
    value != null && text(value),
  ]);
  const own = {
    Folder: folderOf(path, index) || ".",
    Pixels: `${width} × ${height}`,
    Size: bytes(size),
    Format: format,
    Modified: modified && moment(modified),
    Label: label,
    Tags: tags.join(", "),
  };
  return Object.fromEntries([...more, ...Object.entries(own)].filter(([, value]) => value));
}

function pane(file, { group, scope, zoom, model, shared }) {
  const own = factsOf(file);
  const names = Object.keys({ ...model, ...own }).filter((name) => !shared.includes(name) || own[name] !== model[name]);
  const fact = (name) => [
    h("dt", {}, name),
    h("dd", {}, own[name] === model[name] ? (own[name] ?? "none") : h("mark", {}, own[name] ?? "none")),
  ];
  const agreement =
    file.kind &&
    file.kind !== "identical" &&
    `${Math.round(100 * file.score)}% of its detail agrees with the best file. `;
  const preferred = file.best_because.length > 0 && `The best file ${listed.format(file.best_because)}.`;
  return h(
    `section.pane.box${file.keep ? "" : ".dropped"}`,
    { "data-keys": true },
    h("div.glass", {}, zoom.frame(photo(file.id, fileName(file.path), LARGEST_SIDE))),
    h("h2.path", {}, fileName(file.path)),
    group.state !== "distinct" && [
      h("div.row.verdict", {}, keepBox(group, file, scope), kindBadge(file)),
      reason(file),
    ],
    h("dl.facts.small", {}, names.map(fact)),
    (agreement || preferred) && h("p.faint.small", {}, agreement, preferred),
  );
}
