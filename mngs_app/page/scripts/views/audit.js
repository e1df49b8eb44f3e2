// The audit: every kind of issue with its progress, or the findings of one, to accept or dismiss.
import { album } from "../album.js";
import { get, send } from "../api.js";
import { card } from "../card.js";
import { chipLink, h, heading } from "../dom.js";
import { count, issueName, number, sentence } from "../format.js";
import { button, icon, linkButton } from "../icons.js";
import { askForLabel, mark } from "../marks.js";
import { paged } from "../pager.js";
import { change, go, link, linkWith, redraw } from "../route.js";
import { matchingIds, offer, selectAll } from "../selection-bar.js";
import { selection } from "../selection.js";
import { index } from "../served.js";
import { attempt, empty, toast } from "../states.js";

const NEED_COPIES = ["duplicate", "label_conflict"];

export async function audit(visit) {
  const summary = await summarise(visit);
  return visit.params.issue ? findings(visit, summary) : overview(visit, summary);
}

/** The search for copies takes long, so the rest is shown meanwhile. */
async function summarise({ params: { labels, issue }, ask, signal }) {
  const summary = async (asked) => ({ ...(await ask("audit", asked)), asked });
  if (NEED_COPIES.includes(issue)) return summary({ labels, duplicates: true });
  const quick = await summary({ labels, duplicates: false });
  const answer = await send("audit", { labels }, { signal }).catch(() => null);
  if (answer?.status === 200) return { ...(await answer.json()), asked: { labels, duplicates: true } };
  get("audit", { labels }, signal).then(redraw, () => {});
  return quick;
}

function overview({ params: { labels }, ask }, { files, flagged, issues, notes, classes, asked }) {
  const found = issues.filter(({ total }) => total);
  const clean = issues.filter(({ total }) => !total).map(({ issue }) => issueName(issue).toLowerCase());
  const tile = (one) =>
    album(
      link("audit", { issue: one.issue, labels }),
      one.examples,
      [h("span.grow", {}, issueName(one.issue)), h("span.badge", {}, number(one.total))],
      sentence(one.meaning),
      progress(one),
    );
  const again = attempt(() => ask("audit", { ...asked, refresh: true }).then(redraw));
  const passed = clean.map((name) => h("span.badge.keep", {}, name));
  return [
    heading(
      `${number(flagged)} of ${count(files, "file")} to look at`,
      asked.duplicates
        ? "Open an issue to accept or dismiss its findings."
        : "Edited copies are still being looked for. The rest is ready.",
      labelColumns(labels),
      linkButton("search", "Oddest images", link("outliers")),
      button("undo", "Judge again", again, { title: "Take the labels that were marked since into account" }),
    ),
    found.length
      ? h("div.list", {}, h("div.albums", {}, found.map(tile)))
      : empty("check", "No issues", "The audit found nothing to look at."),
    clean.length > 0 && h("div.row", {}, h("span.faint", {}, "Not found"), passed),
    balance(Object.entries(classes), labels),
    h("p.faint", {}, notes.map(sentence).join(" ")),
  ];
}

function progress({ total, open }) {
  const words = `${number(total - open)} of ${number(total)} decided`;
  return h(
    "div.row.small.decided",
    {},
    h("progress", { max: total, value: total - open, "aria-label": "Decided" }),
    h("span.faint.number", {}, words),
  );
}

function labelColumns(chosen = "") {
  const option = (value, words) => h("option", { value, selected: value === chosen }, words);
  const options = [option("", "Usual labels"), index.labels.map((name) => option(name, `Labels from ${name}`))];
  return h(
    "select.field",
    { "aria-label": "Labels", onchange: ({ target }) => change({ labels: target.value }, { stay: true }) },
    options,
  );
}

function balance(classes, labels) {
  const max = Math.max(...classes.map(([, size]) => size));
  const bar = ([name, size]) =>
    h(
      labels ? "div.slider" : "a.slider",
      { href: !labels && link("search", { label: name }) },
      h("span.clip", { title: name }, name),
      h("progress", { max, value: size, "aria-hidden": "true" }),
      h("span.number", {}, number(size)),
    );
  return (
    classes.length > 1 &&
    h("section.box.stack", {}, h("h2", {}, "The largest classes"), h("div.classes", {}, classes.map(bar)))
  );
}

async function findings(visit, { issues, asked }) {
  const {
    params: { issue, undecided },
    ask,
    signal,
  } = visit;
  const load = (offset, limit) =>
    ask(`audit/${encodeURIComponent(issue)}`, { ...asked, open: undecided, offset, limit });
  const { first, element } = await paged(visit, load, (item) => finding(item, issue, asked));
  const about = issues.find((one) => one.issue === issue);
  const openIds = () => matchingIds({ ...asked, issue }, signal);
  const onSelected = (decide) =>
    attempt(async () => {
      const ids = (await openIds()).filter((id) => selection.has(id));
      return ids.length ? decide(ids) : toast("None of the selected images has this issue open.");
    });
  offer(
    signal,
    issue === "wrong_label" &&
      button(
        "check",
        "Accept",
        onSelected((ids) => accept(ids, asked)),
      ),
    button(
      "close",
      "Dismiss",
      onSelected((ids) => dismiss(ids, issue)),
    ),
  );
  const chip = (one) =>
    chipLink(
      linkWith({ issue: one.issue }),
      one === about,
      issueName(one.issue),
      " ",
      h("span.faint", {}, number(one.open)),
    );
  const controls = about.total > 0 && [
    progress(about),
    chipLink(linkWith({ undecided: undecided ? null : true }), undecided, "Undecided only"),
    selectAll(openIds),
  ];
  return [
    h(
      "div.row.chips",
      {},
      chipLink(link("audit", { labels: asked.labels }), false, icon("previous"), "All issues"),
      issues.filter((one) => one.total).map(chip),
    ),
    heading(issueName(issue), `${sentence(about.meaning)} The worst come first.`, controls),
    first.total ? element : empty("check", "Nothing left to decide", "No file has this issue open."),
  ];
}

const accept = (ids, { labels }) => mark(ids, "accept", labels, `Relabelled ${count(ids.length, "image")}.`);
const dismiss = (ids, issue) => mark(ids, "dismiss", issue, `Dismissed ${count(ids.length, "finding")}.`);

function finding(item, issue, asked) {
  const { id, label, suggested, state, marked_label } = item;
  const suggests = issue === "wrong_label" && suggested;
  const badge = (tone, text) => h(`span.badge.clip.${tone}`, { title: text }, text);
  const act = (words, key, run) => h("button.button.small", { "data-key": key, onclick: attempt(run) }, words);
  const buttons = () => [
    suggests && act("Accept", "y", () => accept([id], asked)),
    issue === "label_conflict" && act("Label", "y", () => askForLabel([id])),
    act("Dismiss", "n", () => dismiss([id], issue)),
  ];
  const outcome = () => h("span.outcome.clip", {}, icon("check"), state === "dismissed" ? "Dismissed" : "Settled");
  const controls = () => [
    suggests && h("p.relabel", {}, badge("drop", label), icon("next"), badge("keep", suggested)),
    h("div.row.verdicts", {}, state === "open" ? !index.read_only && buttons() : outcome()),
  ];
  const element = card({ ...item, label: marked_label }, { folder: !suggests, controls });
  element.classList.toggle("settled", state !== "open");
  return element;
}

/** Every image by its outlier score, also below the audit's threshold. */
export async function outliers(visit) {
  const { column } = visit.params;
  if (column)
    return queueMicrotask(() => go(link("audit", { issue: "wrong_label", labels: column }), { replace: true }));
  // The ranking is worked out again after any mark, which is too slow to follow each one.
  visit.onMarks = () => {};
  const { element } = await paged(visit, (offset, limit) => visit.ask("outliers", { offset, limit }), card);
  return [heading("Oddest images", "Those that fit in least come first: look for junk, and for rarities."), element];
}
