// The versions, or one of them with its changes and the files that it left out.
import { getAll } from "../api.js";
import { caption, card } from "../card.js";
import { chipLink, facts, h, heading } from "../dom.js";
import { count, moment, number, shortPath } from "../format.js";
import { icon } from "../icons.js";
import { paged } from "../pager.js";
import { link, linkWith } from "../route.js";
import { selectAll } from "../selection-bar.js";
import { index } from "../served.js";
import { empty } from "../states.js";

const CHANGES = ["added", "changed", "moved", "removed"];
const LEFT_OUT = "left-out";

export const versions = (visit) => (visit.params.version ? oneVersion(visit) : overview(visit));

async function overview(visit) {
  const load = (offset, limit) => visit.ask("versions", { offset, limit });
  const { first, element } = await paged(visit, load, summary, { layout: "rows", size: 20 });
  return h(
    "div.stack.column",
    {},
    heading(count(first.total, "version"), "Each update publishes a new one. Open one to see what changed."),
    element,
  );
}

function summary(about) {
  const { version, created, images, restores, damaged } = about;
  const name = h("h2", {}, `Version ${version}`);
  if (damaged) return h("div.box.row", {}, name, h("span.badge.failed", {}, "its manifest is damaged"));
  const badges = [
    version === index.version && h("span.badge.current", {}, "on show"),
    restores && h("span.badge", {}, `repeats version ${restores}`),
    [...CHANGES, "failed", "skipped"]
      .filter((kind) => about[kind])
      .map((kind) => h(`span.badge.${kind}`, {}, `${number(about[kind])} ${kind}`)),
  ];
  const settings = facts([
    ["Sources", about.sources.join(", ")],
    ["Views", about.settings.views.join(", ")],
    ["Recall", `${about.recall.toFixed(3)} of the exact top ten`],
  ]);
  const when = h("span.faint.when", {}, `${count(images, "file")} · ${moment(created)}`);
  return h(
    "a.box.version.stack.tight",
    { href: link("versions", { version }) },
    h("div.row", {}, name, badges, when, icon("next")),
    settings,
  );
}

async function oneVersion(visit) {
  const {
    params: { version, kind, q },
    ask,
    signal,
  } = visit;
  const path = (list) => `versions/${encodeURIComponent(version)}/${list}`;
  const [{ since, counts, total }, leftOut] = await Promise.all(
    ["changes", LEFT_OUT].map((list) => ask(path(list), { q, limit: 1 })),
  );
  const shown = kind ?? (since == null && leftOut.total ? LEFT_OUT : null);
  const list =
    shown === LEFT_OUT
      ? await paged(visit, (offset, limit) => ask(path(LEFT_OUT), { q, offset, limit }), leftOutFile, {
          layout: "rows",
        })
      : await paged(visit, (offset, limit) => ask(path("changes"), { q, kind, offset, limit }), changedFile);
  const chip = (value, words, size) =>
    (size > 0 || value === shown) &&
    chipLink(linkWith({ kind: value }), value === shown, words, " ", h("span.faint", {}, number(size ?? 0)));
  const chips = [
    chipLink(link("versions"), false, icon("previous"), "All versions"),
    chip(null, "All changes", total),
    CHANGES.map((name) => chip(name, name, counts[name])),
    chip(LEFT_OUT, "not indexed", leftOut.total),
  ];
  const heldIds = async () =>
    (await getAll(path("changes"), { q, kind, limit: 500 }, signal)).filter(({ held }) => held).map(({ id }) => id);
  const remark =
    since == null ? "No earlier version is kept to compare it with." : `What changed since version ${since}.`;
  return [
    h("div.row.chips", {}, chips),
    heading(`Version ${version}`, remark, shown !== LEFT_OUT && list.first.total > 0 && selectAll(heldIds)),
    list.first.total
      ? list.element
      : empty("versions", "Nothing to list", q ? "No file matches the filter." : "There are no such files."),
  ];
}

function changedFile(item) {
  const { kind, path, origin, thumbnail, held } = item;
  const from = origin && `from ${shortPath(origin, index)}`;
  const controls = () =>
    h("p.change", {}, h(`span.badge.${kind}`, {}, kind), from && h("span.clip.faint.small", { title: from }, from));
  if (held) return card(item, { folder: true, controls });
  const image = thumbnail ? h("img.photo", { src: thumbnail, alt: "", loading: "lazy" }) : h("div.photo");
  return h("figure.card.settled", { title: path }, h("div.picture", {}, image), caption(item, true), controls());
}

function leftOutFile({ status, path, reason }) {
  return h(
    "div.entry",
    {},
    h(`span.badge.${status}`, {}, status),
    h("span", {}, shortPath(path, index), h("span.faint", {}, ` · ${reason}`)),
  );
}
