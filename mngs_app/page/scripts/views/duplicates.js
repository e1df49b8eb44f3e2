// The groups of copies, with the review's progress. `compare` names one group to see side by side.
import { card } from "../card.js";
import { chipLink, h, heading } from "../dom.js";
import { comparison } from "../duplicates/comparison.js";
import { decisions, keepBox, kindBadge, reason, tally } from "../duplicates/decisions.js";
import { showHandOver } from "../duplicates/hand-over.js";
import { offerOldTicks } from "../duplicates/old-ticks.js";
import { bytes, count, number } from "../format.js";
import { button, linkButton } from "../icons.js";
import { paged } from "../pager.js";
import { linkWith } from "../route.js";
import { index } from "../served.js";
import { attempt, empty } from "../states.js";

const WIDER = { similar: "Bursts too", companions: "RAW and JPEG pairs too" };

export async function duplicates(visit) {
  const { similar, companions, open_at, compare } = visit.params;
  const scope = { similar, companions };
  if (compare) return comparison(visit, scope);
  const load = (offset, limit) => visit.ask("review", { ...scope, open_at, offset, limit });
  const { first, element } = await paged(visit, load, (one) => group(one, scope), { layout: "groups", size: 24 });
  const chips = Object.entries(WIDER).map(([name, words]) =>
    chipLink(linkWith({ [name]: scope[name] ? null : true }), scope[name], words),
  );
  if (!first.groups)
    return empty("check", "No duplicates", "Every image in this version is held once.", h("div.row", {}, chips));
  // The list of undecided groups is fixed when it is asked for, so that none vanishes under the pointer.
  const undecided = chipLink(linkWith({ open_at: open_at ? null : index.marks_revision }), open_at, "Undecided only");
  return [
    summary(first),
    h("div.row.chips", {}, undecided, chips),
    offerOldTicks(),
    first.total ? element : empty("check", "Nothing left to decide", "Every group has been reviewed."),
  ];
}

function summary({ groups, open, copies, related, dropped, dropped_bytes }) {
  const title = [count(copies, "copy", "copies"), related > 0 && count(related, "related shot")]
    .filter(Boolean)
    .join(" and ");
  const freed = dropped
    ? `Dropping ${count(dropped, "file")} frees up to ${bytes(dropped_bytes)}.`
    : "No file is to be dropped.";
  const bar = h("progress", { max: groups, value: groups - open, "aria-label": "Reviewed" });
  const progress = h(
    "div.row.small.decided.reviewing",
    {},
    bar,
    h("span.faint.number", {}, `${number(groups - open)} of ${number(groups)} reviewed`),
  );
  const clean = button("check", "Clean up", attempt(showHandOver), { class: "button primary" });
  return heading(`${title} in ${count(groups, "group")}`, `${freed} This page moves no file.`, progress, clean);
}

function group(about, scope) {
  const { id, state, files, file_count } = about;
  const member = (file) => {
    const controls = () => [
      h("p.faint.small.number", {}, `${file.width} × ${file.height} · ${bytes(file.size)}`),
      state !== "distinct" && [h("div.row.verdict", {}, keepBox(about, file, scope), kindBadge(file)), reason(file)],
    ];
    const element = card({ id: file.id, path: file.path }, { folder: true, controls });
    element.classList.toggle("dropped", !file.keep);
    return element;
  };
  const compare = linkButton(
    "fit",
    file_count > files.length ? `Compare all ${number(file_count)}` : "Compare",
    linkWith({ compare: id }),
  );
  return h(
    `section.group.box.of${files.length}.${state}`,
    { "data-keys": true },
    h("div.row", {}, h("h2", {}, count(file_count, "file")), tally(about)),
    h("div.members", {}, files.map(member)),
    h("div.row.choices", {}, compare, decisions(about, scope)),
  );
}
