// The settings that few need. Each one that is in force also shows as a chip, which removes it.
import { fill, h, submit } from "../dom.js";
import { viewName } from "../format.js";
import { icon, tool } from "../icons.js";
import { change } from "../route.js";
import { index } from "../served.js";

const COLUMNS_SHOWN = 30;
const RANKINGS = {
  manifold: "Alike, and like the best matches",
  fused: "Closest to the query",
  cluster: "The query's cluster first",
  paper: "As in the MNGS paper",
};
const percent = (share) => `${Math.round(100 * share)}%`;
const CHIPS = {
  where: (where) => where,
  min_score: (score) => `At least ${percent(score)} alike`,
  weights: () => "Own weights",
  ranking: (name) => RANKINGS[name] ?? name,
  collapse: () => "Copies once",
};
const section = (title, ...content) => h("div.stack.tight", {}, h("h3", {}, title), content);

export function advanced() {
  const [where, ...ranking] = [filter(), weights(), order()];
  const forSearch = h(
    "div.stack.for-search",
    {},
    ranking.map(({ element }) => element),
  );
  const panel = h("div.box.popover.stack.advanced", { id: "advanced", popover: true }, where.element, forSearch);
  const opener = h("button.chip", { popovertarget: panel.id }, icon("sliders"), "Advanced");
  const chips = h("span.in-force");

  function remove(key) {
    opener.focus();
    change({ [key]: null });
  }

  function show(params) {
    for (const part of [where, ...ranking]) part.show(params);
    const chip = (key, words) =>
      h(
        "span.chip.set",
        { title: words },
        h("span.clip", {}, words),
        tool("close", `Remove: ${words}`, () => remove(key)),
      );
    const described = params.text && params.q && chip("text", `“${params.text}”`);
    fill(
      chips,
      described,
      Object.entries(CHIPS).map(([key, say]) => params[key] && chip(key, say(params[key]))),
    );
  }

  return { element: [opener, panel, chips], show };
}

function filter() {
  const input = h("input.field", {
    type: "search",
    "aria-label": "Filter",
    spellcheck: "false",
    placeholder: "width > 800 and size < 2 MB",
  });
  const onsubmit = submit(() => change({ where: input.value.trim() }));
  const columns =
    index.columns.slice(0, COLUMNS_SHOWN).join(", ") + (index.columns.length > COLUMNS_SHOWN ? ", …" : "");
  const form = h("form.row.joined", { onsubmit }, input, h("button.button", {}, "Apply"));
  return {
    element: section("Only files where", form, h("p.faint.small.path", {}, columns)),
    // The default value is the address's, so what is typed stays until that changes.
    show: ({ where = "" }) => where !== input.defaultValue && (input.value = input.defaultValue = where),
  };
}

function slider(name, title, onchange) {
  const output = h("span.number.small");
  const oninput = () => fill(output, percent(input.value));
  const input = h("input", { type: "range", min: 0, max: 1, step: 0.01, "aria-label": name, oninput, onchange });
  const element = h("div.slider", {}, h("span.clip", { title }, name), input, output);
  function set(value) {
    input.value = value;
    oninput();
  }
  return { element, input, set };
}

function weights() {
  const apply = () =>
    change({ weights: index.views.map((view, at) => `${view}=${sliders[at].input.value}`).join(",") });
  const sliders = index.views.map((view) => slider(viewName(view), view, apply));
  function show(params) {
    const shares = params.weights
      ? Object.fromEntries(params.weights.split(",").map((pair) => pair.split("=")))
      : index.weights;
    index.views.forEach((view, at) => sliders[at].set(shares[view] ?? 0));
  }
  return {
    element:
      sliders.length > 1 &&
      section(
        "What counts as alike",
        sliders.map(({ element }) => element),
      ),
    show,
  };
}

function order() {
  const options = index.rankings.map((name, at) => h("option", { value: at ? name : "" }, RANKINGS[name] ?? name));
  const ranking = h(
    "select.field",
    { "aria-label": "Order of the hits", onchange: () => change({ ranking: ranking.value }) },
    options,
  );
  const least = slider("At least", "The least score of a hit", () =>
    change({ min_score: Number(least.input.value) || null }),
  );
  const collapse = h("input", { type: "checkbox", onchange: () => change({ collapse: collapse.checked || null }) });
  function show(params) {
    ranking.selectedIndex = Math.max(index.rankings.indexOf(params.ranking), 0);
    least.set(params.min_score ?? 0);
    collapse.checked = params.collapse === "true";
  }
  return {
    element: section(
      "Order of the hits",
      ranking,
      least.element,
      h("label.check", {}, collapse, "Show edited copies only once"),
    ),
    show,
  };
}
