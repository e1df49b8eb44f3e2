// Reviewing the groups of copies, and exporting the list of files to keep.
import { get, request } from "../api.js";
import { card } from "../card.js";
import { chipLink, download, fill, h, heading } from "../dom.js";
import { bytes, count, number } from "../format.js";
import { icon } from "../icons.js";
import { paged } from "../pager.js";
import { link, redraw } from "../route.js";
import { index } from "../served.js";
import { empty, toast } from "../states.js";
import { Verdicts } from "../verdicts.js";

const LARGEST_PAGE = 500;
const OPTIONS = { similar: "Bursts too", companions: "RAW and JPEG pairs too" };
const KINDS = { identical: "same bytes", variant: "edited copy", similar: "similar shot", companion: "companion" };

export async function duplicates(visit) {
  const { params, ask, signal } = visit;
  const options = { similar: params.similar, companions: params.companions };
  const first = await ask("duplicates", options);
  const chips = Object.entries(OPTIONS).map(([name, text]) =>
    chipLink(link("duplicates", { ...options, [name]: options[name] ? null : true }), options[name], text),
  );
  if (!first.total) {
    return empty("check", "No duplicates", "Every image in this version is held once.", h("div.row", {}, chips));
  }
  const asked = { ...options, version: first.version, marks_revision: first.marks_revision };
  const reset = h("button.link", { onclick: () => (verdicts.clear(), redraw()) });
  const showReset = () => fill(reset, verdicts.size > 0 && `Undo my ${count(verdicts.size, "change")}`);
  const verdicts = new Verdicts(index, showReset);
  showReset();
  const save = (format, ...content) =>
    h(`button.button${format === "csv" ? ".primary" : ""}`, { onclick: () => exportList({ ...asked, format }, verdicts) }, content);
  const title = heading(
    `${count(first.copy_count, "copy", "copies")} of ${count(first.total, "image")}`,
    "Tick the files to keep, then export the list. Nothing is ever deleted.",
    reset,
    chips,
    save("csv", icon("download"), "Export the keep-list"),
    save("parquet", "As Parquet"),
  );
  title.classList.add("pinned");
  const load = (offset, limit) => ask("duplicates", { ...options, offset, limit });
  const more = (group, offset, limit) => get(`duplicates/${group}/copies`, { ...asked, offset, limit }, signal);
  const draw = (found) => group(found, verdicts, more);
  return [title, (await paged(visit, load, draw, { layout: "groups", size: 24 })).element];
}

function group({ group, keep, copies, copy_count: total }, verdicts, loadMore) {
  const members = [];
  const grid = h("div.grid");
  const tally = h("span.faint.small");
  const more = h("button.button", { onclick: () => showMore().catch((error) => toast(error.message)) });

  function add(some) {
    for (const member of some) {
      const onchange = ({ target }) => decide(member, target.checked);
      const box = h("input", { type: "checkbox", tabindex: -1, "data-key": "x", onchange });
      members.push({ member, box, element: grid.appendChild(memberCard(member, box)) });
    }
    refresh();
  }

  function decide(member, kept) {
    if (kept || members.some((other) => other.member !== member && verdicts.keeps(other.member))) {
      verdicts.set([member], kept);
    } else {
      toast("One file of each group stays. Tick another one first.");
    }
    refresh();
  }

  function refresh() {
    for (const { member, box, element } of members) {
      box.checked = verdicts.keeps(member);
      element.classList.toggle("dropped", !box.checked);
    }
    more.hidden = members.length > total;
    const kept = members.filter(({ box }) => box.checked).length;
    fill(tally, `keeping ${number(kept)}`, !more.hidden && ` of the ${number(members.length)} shown`);
    fill(more, `${number(total + 1 - members.length)} more`);
  }

  async function showMore() {
    more.disabled = true;
    const page = await loadMore(group, members.length - 1).finally(() => (more.disabled = false));
    add(page.results);
  }

  async function keepAll() {
    const all = members.map(({ member }) => member);
    while (all.length <= total) all.push(...(await loadMore(group, all.length - 1, LARGEST_PAGE)).results);
    verdicts.set(all, true);
    refresh();
  }

  add([keep, ...copies]);
  const all = h("button.link.small", { onclick: () => keepAll().catch((error) => toast(error.message)) }, "Keep all");
  const title = h("div.row", {}, h("h2", {}, count(total + 1, "file")), tally, all);
  return h(`section.group.box.stack.tight.of${Math.min(total + 1, 5)}`, {}, title, grid, more);
}

function memberCard(member, box) {
  const { id, path, kind, score, width, height, size } = member;
  const badge = kind
    ? h("span.badge", { title: `Agrees to ${Math.round(100 * score)}% with the best file` }, KINDS[kind])
    : h("span.badge.keep", {}, "best file");
  const element = card({ id, path }, { folder: true });
  element.append(h("p.faint.small.number", {}, `${width} × ${height} · ${bytes(size)}`), h("label.check", {}, box, "Keep", badge));
  return element;
}

async function exportList(values, verdicts) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(verdicts) };
  try {
    const response = await request("duplicates/keep-list", values, options);
    download(`keep-list.${values.format}`, await response.blob());
  } catch (error) {
    toast(error.message);
  }
}
