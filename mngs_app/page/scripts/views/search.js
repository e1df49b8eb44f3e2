// Search results, or the images that pass the filters while there is no query.
import { getAll } from "../api.js";
import { card } from "../card.js";
import { chipLink, h, heading } from "../dom.js";
import { capital, count, number, sentence } from "../format.js";
import { button, icon, tool } from "../icons.js";
import { paged } from "../pager.js";
import { photo } from "../photo.js";
import { NO_FILTERS, filtersOf, hasQuery, isFiltered } from "../query.js";
import { change, linkWith, redraw } from "../route.js";
import { matchingIds, selectAll } from "../selection-bar.js";
import { index } from "../served.js";
import { empty, failure } from "../states.js";
import { chooseFile } from "../uploads.js";

const EXAMPLES_SHOWN = 12;

export const search = (visit) => (hasQuery(visit.params) ? ranked(visit) : listed(visit));

async function listed(visit) {
  const { params, ask, signal } = visit;
  const filters = filtersOf(params);
  const [{ first, element }, suggested] = await Promise.all([
    paged(visit, (offset, limit) => ask("images", { ...filters, offset, limit }), card),
    params.q && ask("suggest", { q: params.q }),
  ]);
  const others = suggested && alternatives(params.q, suggested);
  if (!first.total) return [others, nothing(first, suggested?.problem)];
  const title = count(first.total, isFiltered(params) ? "matching image" : "image");
  const remark = [twins(first), "Open one, or drop an image here, to find those like it."].filter(Boolean).join(" ");
  return [
    heading(
      title,
      remark,
      selectAll(() => matchingIds(filters, signal)),
    ),
    others,
    element,
  ];
}

const twins = ({ total, files }) => files > total && `In ${count(files, "file")}: identical ones are shown once.`;

/** Other ways to take what was typed. */
function alternatives(q, { picks }) {
  const pick = ({ field, value, count: files }) =>
    chipLink(
      linkWith({ q: null, [field]: value }),
      false,
      h("span.clip", {}, `${capital(field)}: ${value}`),
      files != null && h("span.faint", {}, number(files)),
    );
  const chips = [
    index.text && chipLink(linkWith({ q: null, text: q }), false, icon("search"), `Images that show “${q}”`),
    ...picks.map(pick),
  ];
  return chips.some(Boolean) && h("div.row.chips", {}, chips);
}

async function ranked(visit) {
  const { params, ask, signal } = visit;
  const { id, upload, text, like, unlike, weights, ranking, min_score, collapse } = params;
  const { q, where } = filtersOf(params);
  const asked = { id, upload, text, like, unlike, weights, ranking, min_score, collapse, q, where };
  const own =
    upload &&
    (await ask(`uploads/${encodeURIComponent(upload)}`).catch((error) =>
      error.status === 404 ? null : Promise.reject(error),
    ));
  const top = (remark, ...controls) =>
    h("div.asking", {}, examples(params, own), heading("Most alike", remark, controls));
  if (upload && !own) {
    const again = button("upload", "Choose the image", chooseFile);
    return [
      top(),
      empty("upload", "The server no longer has your image", "Drop it here again. The examples stay.", again),
    ];
  }
  try {
    const list = await paged(visit, (offset, k) => ask("search", { ...asked, offset, k, marks: true }), card, {
      ending,
    });
    if (!list.first.results.length) return [top(), nothing(list.first)];
    // With no filter, every image is a hit.
    const all = isFiltered(params)
      ? selectAll(async () => (await getAll("search", { ...asked, k: index.limits.k }, signal)).map((hit) => hit.id))
      : selectAll(async () => (await list.items()).map((hit) => hit.id), "Select those loaded");
    return [top("Best first. Steer with + and − on an image.", all), list.element];
  } catch (error) {
    return [top(), failure(error, redraw)];
  }
}

function ending({ truncated }) {
  return truncated
    ? "These are the best hits that a search gives. Add a filter to reach others."
    : "That is every hit.";
}

function examples(params, own) {
  const example = (image, tone, changes) =>
    h(
      `div.example.${tone}`,
      {},
      image,
      tone !== "query" && icon(tone === "like" ? "plus" : "minus"),
      tool("close", tone === "query" ? "Remove the query" : "Remove the example", () =>
        change(changes, { stay: true }),
      ),
    );
  const some = (list, alt) => [
    params[list]
      .slice(-EXAMPLES_SHOWN)
      .map((id) => example(photo(id, alt), list, { [list]: params[list].filter((other) => other !== id) })),
    params[list].length > EXAMPLES_SHOWN && h("span.badge", {}, `and ${params[list].length - EXAMPLES_SHOWN} more`),
  ];
  return h(
    "div.examples",
    { id: "examples" },
    own && example(h("img.photo", { src: own.preview, alt: own.name }), "query", { upload: null }),
    params.id && example(photo(params.id, "The query"), "query", { id: null }),
    some("like", "More like this"),
    some("unlike", "Less like this"),
  );
}

function nothing({ hints }, problem) {
  const clear = h("a.button", { href: linkWith(NO_FILTERS) }, "Clear the filters");
  const words = [problem, ...hints].filter(Boolean).map(sentence).join(" ");
  return empty("search", "No image matches", words || "The filters leave nothing to show.", clear);
}
