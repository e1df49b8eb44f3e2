// The images that fit in least, or the labels that their neighbours contradict.
import { awaited } from "../api.js";
import { card } from "../card.js";
import { chipLink, fill, h, heading } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { paged } from "../pager.js";
import { go, link } from "../route.js";
import { empty, withProgress } from "../states.js";

export async function outliers({ root, params: { column }, index, signal }) {
  const path = column ? "wrong-labels" : "outliers";
  const controls = [
    column && index.labels.length > 1 && columns(index.labels, column),
    chipLink(link("outliers"), !column, "Odd images"),
    chipLink(link("outliers", { column: column ?? index.labels[0] }), column, "Wrong labels"),
  ];
  const show = (title, remark, content) => fill(root, h("div.stack", {}, heading(title, remark, controls), content));
  let first;
  try {
    first = await withProgress(root, "Looking at each image's neighbours", path, { column }, signal);
  } catch (error) {
    if (error.status !== 400) throw error;
    return show("Wrong labels", null, empty("info", "These labels cannot be checked", error.message));
  }
  const load = (offset) => awaited(path, { column, offset }, signal);
  const list = paged(h("div.grid"), first, load, column ? wrongLabel : (item) => card(item), signal);
  if (!column) return show("Odd images", "Those that fit in least come first: look for junk, and for rarities.", list);
  if (!first.total) return show("Wrong labels", null, empty("check", "No label looks wrong", `Judged by ${column}.`));
  show(count(first.total, "doubtful label"), `Their neighbours mostly have another ${column}. The clearest come first.`, list);
}

function wrongLabel(item) {
  const badge = (tone, text) => h(`span.badge.clip.${tone}`, { title: text }, text);
  return card(item, h("p.relabel", {}, badge("drop", item.label), icon("next"), badge("keep", item.suggested)));
}

function columns(names, chosen) {
  const onchange = ({ target }) => go("outliers", { column: target.value });
  const option = (name) => h("option", { value: name, selected: name === chosen }, name);
  return h("select.field", { id: "column", "aria-label": "Label column", onchange }, names.map(option));
}
