// The query and its settings. Each change becomes a new address.
import { h } from "../dom.js";
import { icon, tool } from "../icons.js";
import { photo } from "../photo.js";
import { go, hasQuery } from "../route.js";
import { chooseFile, uploads } from "../uploads.js";

const COLUMNS_SHOWN = 24;
const section = (title, action, ...content) =>
  h("div.stack.tight", {}, h("div.row", {}, h("h3", {}, title), action), content);

export function searchPanel(params, index) {
  const change = (changes) => go("search", { ...params, ...changes });
  const asking = hasQuery(params);
  const settings = [
    filter(params, index, change),
    asking && index.views.length > 1 && weights(params, index, change),
    asking && order(params, index, change),
  ];
  const adjusted = params.where || params.weights || params.ranking || params.min_score || params.collapse;
  const open = Boolean(adjusted) || matchMedia("(min-width: 861px)").matches;
  return h(
    "aside.panel.box.stack",
    { "aria-label": "Query" },
    query(params, change),
    index.text && field("text", "Describe it in words", params.text, (text) => change({ text })),
    examples("like", "More like", params, change),
    examples("unlike", "Less like", params, change),
    h("details", { open }, h("summary", {}, "Filters and weights"), h("div.stack", {}, settings)),
  );
}

function query({ id, upload }, change) {
  const own = uploads.get(upload);
  if (!id && !own) {
    const words = [h("strong", {}, "Search with an image"), h("span.faint.small", {}, "Drop it, paste it, or choose a file")];
    return h("button.dropzone", { onclick: chooseFile }, icon("upload"), words);
  }
  // The server reads formats that a browser cannot show, such as RAW and TIFF.
  const onerror = ({ target }) => target.replaceWith(h("p.box.clip", {}, own.file.name));
  const image = own ? h("img", { src: own.url, alt: own.file.name, onerror }) : photo(id, "The query");
  const remove = tool("close", "Remove the query", () => change({ id: null, upload: null }));
  return h(
    "div.stack.tight",
    {},
    h("div.example.query", {}, image, remove),
    h("button.button", { onclick: chooseFile }, icon("upload"), "Another image"),
  );
}

function examples(list, title, params, change) {
  const example = (id) => {
    const remove = () => change({ [list]: params[list].filter((other) => other !== id) });
    return h("div.example", {}, photo(id), tool("close", "Remove the example", remove));
  };
  return params[list].length > 0 && section(title, null, h("div.examples", {}, params[list].map(example)));
}

function field(id, label, value, apply, placeholder = label) {
  const input = h("input.field", { id, type: "search", value, placeholder, "aria-label": label, spellcheck: "false" });
  const onsubmit = (event) => {
    event.preventDefault();
    apply(input.value.trim());
  };
  input.addEventListener("input", () => input.value || apply(""));
  return h("form", { onsubmit }, input);
}

function filter({ where }, { columns }, change) {
  return section(
    "Filter",
    null,
    field("where", "Filter", where, (text) => change({ where: text }), "width > 800 and folder = 'cats'"),
    h("p.faint.small.path", {}, columns.slice(0, COLUMNS_SHOWN).join(", "), columns.length > COLUMNS_SHOWN && ", …"),
  );
}

function slider(id, name, value, onchange) {
  const shown = (share) => `${Math.round(100 * share)}%`;
  const output = h("output.number.small", {}, shown(value));
  const oninput = ({ target }) => (output.value = shown(target.value));
  const input = h("input", { id, type: "range", min: 0, max: 1, step: 0.01, value, oninput, onchange });
  return h("label.slider", {}, h("span.clip", { title: name }, name), input, output);
}

function weights(params, index, change) {
  const given = params.weights && Object.fromEntries(params.weights.split(",").map((pair) => pair.split("=")));
  const shares = given || index.weights;
  const apply = () =>
    change({ weights: index.views.map((view, at) => `${view}=${sliders[at].control.value}`).join(",") });
  const sliders = index.views.map((view, at) => slider(`weight-${at}`, view, Number(shares[view] ?? 0), apply));
  const reset = given && h("button.link.small", { onclick: () => change({ weights: null }) }, "Reset");
  return section("Weights of the views", reset, sliders);
}

function order(params, { rankings }, change) {
  const option = (name) => h("option", { selected: name === params.ranking }, name);
  const onchange = ({ target }) => change({ ranking: target.value });
  const collapse = h("input", {
    id: "collapse",
    type: "checkbox",
    checked: params.collapse === "true",
    onchange: ({ target }) => change({ collapse: target.checked || null }),
  });
  return section(
    "Ranking",
    null,
    h("select.field", { id: "ranking", "aria-label": "Ranking", onchange }, rankings.map(option)),
    slider("min-score", "At least", Number(params.min_score ?? 0), ({ target }) =>
      change({ min_score: Number(target.value) || null }),
    ),
    h("label.verdict", {}, collapse, "Show copies only once"),
  );
}
