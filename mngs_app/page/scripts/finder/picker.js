// A filter that is picked from a list: a folder, a label, a tag, a date, an issue or a cluster.
import { get, getAll } from "../api.js";
import { fill, h, submit } from "../dom.js";
import { capital, clusterName, issueName, number, sentence } from "../format.js";
import { icon, tool } from "../icons.js";
import { filtersOf } from "../query.js";
import { change, currentRoute } from "../route.js";

const SHOWN = 200;

export function picker(facet) {
  const title = capital(facet);
  const narrow = h("input.field", {
    type: "search",
    placeholder: "Type to narrow",
    "aria-label": `Narrow the ${facet}s`,
    oninput: list,
  });
  const options = h("div.options");
  const onsubmit = submit(() => options.ariaBusy === "true" || options.querySelector("button")?.click());
  const panel = h(
    "form.box.popover.stack.tight",
    { id: `pick-${facet}`, popover: true, onbeforetoggle, onsubmit },
    narrow,
    options,
  );
  const words = h("span.clip");
  const opener = h("button", { popovertarget: panel.id }, words, icon("down"));
  const clear = tool("close", `Any ${facet}`, () => choose(null));
  const chip = h("span.chip.picker", {}, opener, clear);
  let loading;
  narrow.autofocus = matchMedia("(hover: hover)").matches;

  function onbeforetoggle({ newState }) {
    if (newState !== "open") return;
    narrow.value = "";
    fill(options);
    list();
  }

  function choose(value) {
    panel.hidePopover();
    opener.focus();
    change({ [facet]: value, at: null, ...(facet === "cluster" && { level: null }) });
  }

  async function list() {
    loading?.abort();
    const { signal } = (loading = new AbortController());
    options.ariaBusy = true;
    const content = await valuesOf(facet, narrow.value.trim(), signal).then(
      ({ results, total }) => [
        results.map(option),
        !total && h("p.faint", {}, `No ${facet} to pick.`),
        total > results.length && h("p.faint.small", {}, `${number(total - results.length)} more: type to narrow.`),
      ],
      (error) => h("p.problem", {}, sentence(error.message)),
    );
    if (signal.aborted) return;
    fill(options, content);
    options.ariaBusy = false;
  }

  function option({ value, count, meaning, name = facet === "issue" ? issueName(value) : value }) {
    const attributes = { type: "button", title: meaning ?? name, onclick: () => choose(value) };
    return h(
      "button.option",
      attributes,
      h("span.clip", {}, name),
      " ",
      count != null && h("span.faint.number", {}, number(count)),
    );
  }

  function show({ [facet]: value }) {
    fill(words, value ? `${title}: ${value}` : title);
    chip.classList.toggle("set", Boolean(value));
    clear.hidden = !value;
  }

  return { element: [chip, panel], show };
}

/** The values to pick from, counted under the other filters. */
async function valuesOf(facet, contains, signal) {
  if (facet !== "cluster") {
    const { q, where } = filtersOf({ ...currentRoute().params, [facet]: null });
    return get(`facets/${facet}`, { q, where, contains, limit: SHOWN }, signal);
  }
  const all = (await getAll("clusters", {}, signal)).map((one) => ({
    value: one.cluster,
    name: clusterName(one),
    count: one.size,
  }));
  const found = all.filter(({ name }) => name.toLowerCase().includes(contains.toLowerCase()));
  return { total: found.length, results: found.slice(0, SHOWN) };
}
