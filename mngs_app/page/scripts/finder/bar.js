// The search box and the filters. They belong to the frame, so no result can disturb typing.
import { get } from "../api.js";
import { fill, h, submit } from "../dom.js";
import { on } from "../events.js";
import { icon, tool } from "../icons.js";
import { FACETS } from "../query.js";
import { change, currentRoute } from "../route.js";
import { index } from "../served.js";
import { attempt } from "../states.js";
import { chooseFile } from "../uploads.js";
import { advanced } from "./advanced.js";
import { picker } from "./picker.js";

const PAUSE_MS = 250;
const finder = document.getElementById("finder");
const input = h("input.field", {
  type: "search",
  "aria-label": "Search",
  spellcheck: "false",
  autocomplete: "off",
  maxlength: 1000,
  oninput: () => applyAfter(PAUSE_MS),
});
const filters = h("div.filters");
let parts = [];
let typing = new AbortController();
// The words of the address, and whether a run of typing that has not ended wrote them.
let words = "";
let written = false;

export function showFinder() {
  const upload = tool("upload", "Search with an image of your own", chooseFile);
  fill(finder, h("form.search-box", { onsubmit: submit(() => applyAfter(0)) }, icon("search"), input, upload), filters);
  on("route", ({ detail }) => index && !detail.again && refresh());
  on("version", () => {
    parts = [...Object.keys(FACETS).map(picker), advanced()];
    fill(
      filters,
      parts.map(({ element }) => element),
    );
    refresh();
  });
}

function refresh() {
  const { view, params } = currentRoute();
  const hint = {
    search: index.text
      ? "Describe an image, or type a file's name"
      : "A file's name, or words from its path or metadata",
    map: "Highlight by a file's name, words or a filter",
    versions: params.version && "Filter by path",
  }[view];
  finder.hidden = !hint;
  finder.dataset.view = view;
  input.placeholder = hint;
  const given = params.q ?? params.text ?? "";
  if (given !== words || finder.hidden) {
    typing.abort();
    input.value = words = given;
  }
  written = false;
  for (const part of parts) part.show(params);
}

function applyAfter(pause) {
  typing.abort();
  const { signal } = (typing = new AbortController());
  setTimeout(() => signal.aborted || apply(input.value.trim(), signal, !pause), pause);
}

/** One run of typing is one step in the history. */
const apply = attempt(async (typed, signal, finished) => {
  if (typed === words) return;
  const describes =
    typed &&
    index.text &&
    currentRoute().view === "search" &&
    (await get("suggest", { q: typed }, signal)).kind === "words";
  words = typed;
  change({ q: describes ? null : typed, text: describes ? typed : null, at: null }, { replace: written });
  written = !finished;
});
