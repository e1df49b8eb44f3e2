// What can be done with the selection.
import { get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { on } from "./events.js";
import { bytes, count, number } from "./format.js";
import { button, tool } from "./icons.js";
import { askForLabel, askForTag } from "./marks.js";
import { freshSearch } from "./query.js";
import { go, link } from "./route.js";
import { select, selection } from "./selection.js";
import { index } from "./served.js";
import { attempt, toast } from "./states.js";

const bar = document.getElementById("selection");
const size = h("a.link.number", { href: link("selected"), title: "Look through the selection" });
const offered = h("span.offered");

export function showSelectionBar() {
  on("selection", refresh);
  on("version", () => {
    const action = (symbol, label, run, key) => button(symbol, label, attempt(run), { "data-key": key });
    const marking = [
      action("tag", "Tag", () => askForTag([...selection]), "g"),
      action("label", "Label", () => askForLabel([...selection]), "l"),
    ];
    const actions = [
      !index.read_only && [offered, marking],
      action("search", "Find similar", searchByIt),
      action("copy", "Copy paths", copyPaths, "c"),
      action("list", "List", () => download("csv")),
      action("download", "Zip", () => download("zip")),
    ];
    fill(
      bar,
      size,
      h("div.actions", {}, actions),
      tool("close", "Clear the selection", clear, { "data-key": "Escape" }),
    );
    refresh();
  });
}

/** Add a view's own buttons to the bar, for as long as it is on show. */
export function offer(signal, ...buttons) {
  fill(offered, buttons);
  signal.addEventListener("abort", () => fill(offered));
}

/** A button that selects the ids that `load` gives. */
export function selectAll(load, label = "Select all") {
  return button(
    "select",
    label,
    attempt(async () => select(await load())),
    { "data-key": "a" },
  );
}

/** The ids of all the images that `/api/images` lists for these values. */
export const matchingIds = async (values, signal) => (await get("ids", values, signal)).ids;

function refresh() {
  bar.hidden = !selection.size;
  fill(size, `${number(selection.size)} selected`);
}

function clear() {
  const ids = [...selection];
  function restore() {
    select(ids);
    toast();
  }
  select(ids, false);
  toast("The selection was cleared.", h("button.button", { onclick: restore }, "Undo"));
}

function searchByIt() {
  const like = [...selection.values().take(index.limits.examples)];
  go(freshSearch({ like }));
  if (like.length < selection.size) toast(`A search takes ${like.length} examples, so these are the first.`);
}

const prepare = (format) => post("downloads", { selection: { ids: [...selection] }, format });

async function download(format) {
  const { url, name, files, bytes: total } = await prepare(format);
  h("a", { href: url, download: name }).click();
  toast(
    format === "zip"
      ? `Downloading ${count(files, "file")}, ${bytes(total)}.`
      : `Downloading a list of ${count(files, "file")}.`,
  );
}

async function copyPaths() {
  const { url, files } = await prepare("txt");
  const paths = await (await fetch(url)).text();
  try {
    await navigator.clipboard.writeText(paths);
    toast(`Copied ${count(files, "path")}.`);
  } catch {
    // Browsers keep the clipboard from a page on another machine's plain HTTP.
    const text = h("textarea.field", { readonly: true, rows: 10, "aria-label": "Paths" }, paths);
    openDialog("Copy these paths", text);
    text.select();
  }
}
