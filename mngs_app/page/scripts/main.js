// The frame: tabs, tools, and the view that the address names.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { icon, tool } from "./icons.js";
import { listenToKeys, showKeys } from "./keys.js";
import { currentRoute, link } from "./route.js";
import { signIn } from "./sign-in.js";
import { empty, failure, toast } from "./states.js";
import { restoreTheme, toggleTheme } from "./theme.js";
import { acceptUploads } from "./uploads.js";
import { clusters } from "./views/clusters.js";
import { duplicates } from "./views/duplicates.js";
import { map } from "./views/map.js";
import { outliers } from "./views/outliers.js";
import { search } from "./views/search.js";
import { versions } from "./views/versions.js";

// A view draws into `root`, and stops when `signal` says that the user has gone elsewhere.
const VIEWS = new Map(Object.entries({ search, clusters, map, duplicates, outliers, versions }));
const CHECK_MS = 5000;
const root = document.getElementById("view");
const capital = (word) => word[0].toUpperCase() + word.slice(1);
let index;
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { view, params } = currentRoute();
  const tab = (name) =>
    h("a", { href: link(name), "aria-current": name === view && "page" }, icon(name), capital(name));
  fill(document.getElementById("tabs"), [...VIEWS.keys()].map(tab));
  document.querySelector("dialog")?.close();
  const focused = root.contains(document.activeElement) && document.activeElement.id;
  try {
    const first = !index;
    index = await get("index", {}, signal);
    if (first) acceptUploads(index.limits.upload_bytes);
    const about = `${index.name} · ${count(index.images, "image")} · version ${index.version}`;
    fill(document.getElementById("about"), about);
    fill(document.getElementById("toast"));
    document.title = `${capital(view)} · ${index.name} · mngs`;
    scrollTo(0, 0);
    await (VIEWS.get(view) ?? unknown)({ root, params, index, signal, redraw: show });
    if (focused) document.getElementById(focused)?.focus();
  } catch (error) {
    if (!signal.aborted) fill(root, error.status === 401 ? signIn() : failure(error, show));
  }
}

function unknown() {
  const home = h("a.button", { href: link("search") }, "Go to the search");
  fill(root, empty("alert", "There is no such view", "The link may be incomplete.", home));
}

async function lookForNewVersion() {
  if (!index || document.hidden) return;
  const { version } = await get("index").catch(() => index);
  if (version > index.version) {
    toast(`Version ${version} has been published.`, h("button.button", { onclick: show }, "Show it"));
  }
}

restoreTheme();
fill(
  document.getElementById("tools"),
  tool("keys", "Keyboard", showKeys),
  tool("theme", "Light or dark theme", toggleTheme),
);
listenToKeys([...VIEWS.keys()]);
addEventListener("hashchange", show);
setInterval(lookForNewVersion, CHECK_MS);
show();
