// What can be decided about a group and its files, and what has been. The list and the comparison share these.
import { post } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, fileName, number, sentence } from "../format.js";
import { icon } from "../icons.js";
import { noteDecision } from "../marks.js";
import { index } from "../served.js";
import { attempt } from "../states.js";

const KINDS = { identical: "same bytes", variant: "edited copy", similar: "similar shot", companion: "from the RAW" };
const OUTCOMES = { reviewed: "Reviewed", distinct: "Not duplicates" };
// One at a time, so that quick clicks are stored in their order.
let last = Promise.resolve();

function decide(group, scope, body, words) {
  const stored = last.then(() => post(`review/${group.id}`, body, scope));
  last = stored.catch(() => {});
  return stored.then((answer) => noteDecision(answer, words));
}

export function keepBox(group, { path, keep }, scope) {
  const onchange = attempt(async ({ target }) => {
    const wanted = target.checked;
    const words = `${wanted ? "Keeping" : "Dropping"} ${fileName(path)}.`;
    await decide(group, scope, { decision: wanted ? "keep" : "drop", path }, words).catch((error) => {
      target.checked = !wanted;
      throw error;
    });
  });
  const box = h("input", { type: "checkbox", checked: keep, disabled: index.read_only, "data-key": "x", onchange });
  return h("label.check", {}, box, "Keep");
}

/** The buttons for a whole group. `then` follows a decision that settles it. */
export function decisions(group, scope, then) {
  if (index.read_only) return [];
  const act = (label, decision, key, words) => {
    const onclick = attempt(async ({ detail }) => {
      if (detail > 1) return;
      await decide(group, scope, { decision }, words);
      if (decision !== "reopen") then?.();
    });
    return h("button.button", { "data-key": key, onclick }, label);
  };
  if (group.state !== "open") return [act("Reopen", "reopen", null, "The group is open again.")];
  return [
    act("Reviewed", "reviewed", "y", `Reviewed: keeping ${number(group.kept)} of ${count(group.file_count, "file")}.`),
    act("Keep all", "keep_all", "k", `Keeping all ${count(group.file_count, "file")}.`),
    group.image_count > 1 && act("Not duplicates", "distinct", "n", "These images are no longer grouped."),
  ];
}

export function tally({ state, kept, dropped_bytes }) {
  const freed = dropped_bytes > 0 && `, frees ${bytes(dropped_bytes)}`;
  return [
    kept
      ? h("span.faint.small.grow", {}, `keeping ${number(kept)}`, freed)
      : h("span.problem.small.grow", {}, "All are marked drop, so none stays."),
    state !== "open" && h("span.outcome", {}, icon("check"), OUTCOMES[state]),
  ];
}

export const kindBadge = ({ kind }) =>
  kind ? h("span.badge", {}, KINDS[kind]) : h("span.badge.keep", {}, "best file");

/** Why a file stays or goes, unless its badge says so already. */
export const reason = ({ why }) =>
  why &&
  !why.endsWith("same bytes as the kept file") &&
  h("p.faint.small.why", { title: sentence(why) }, sentence(why));
