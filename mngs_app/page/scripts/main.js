// The frame: tabs, tools, and the view that the address names.
import { get } from "./api.js";
import { closeDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { announce, on } from "./events.js";
import { showFinder } from "./finder/bar.js";
import { capital, count } from "./format.js";
import { icon, tool } from "./icons.js";
import { listenToKeys, showKeys } from "./keys.js";
import { showDecisions } from "./marks.js";
import { TOP, arrive, currentPlace, headFor, isUnderWay, switchEntry } from "./place.js";
import { currentRoute, link, redraw } from "./route.js";
import { showSelectionBar } from "./selection-bar.js";
import { index, showNewest, watchServer } from "./served.js";
import { attempt, empty, failure, showProgress } from "./states.js";
import { restoreTheme, toggleTheme } from "./theme.js";
import { acceptUploads } from "./uploads.js";
import { followOpenImage } from "./viewer.js";
import { audit, outliers } from "./views/audit.js";
import { clusters } from "./views/clusters.js";
import { duplicates } from "./views/duplicates.js";
import { map } from "./views/map.js";
import { search } from "./views/search.js";
import { selected } from "./views/selected.js";
import { versions } from "./views/versions.js";

// A view takes a visit, and returns what to show. Of the visit,
//   params    are those of the address;
//   ask       is `get` that shows the server's progress, and ends with the visit;
//   signal    says that the visit has ended;
//   place     is for the pager;
//   onMarks   may be set by the view, which is then told of new marks and not drawn again.
const TABS = { search, clusters, map, duplicates, audit, versions };
const VIEWS = new Map(Object.entries({ ...TABS, selected, outliers }));
const root = document.getElementById("view");
const tabs = Object.keys(TABS).map((name) => h("a", { href: link(name) }, icon(name), capital(name)));
let visit = { stop: new AbortController() };

function follow({ stay, replace, again, browsed }) {
  const saved = switchEntry();
  // Back from an open image needs no drawing, unless the view has yet to reach its place.
  const isDrawn = currentRoute().content === visit.content && !again && !(browsed && isUnderWay());
  if (!index || isDrawn) return;
  if (!stay) headFor(replace ? TOP : saved);
  if (!again) closeDialog();
  draw();
}

async function draw() {
  visit.stop.abort();
  const { view, params, content } = currentRoute();
  if (view !== visit.view) fill(root);
  const stop = new AbortController();
  const { signal } = stop;
  const ask = (path, values) => get(path, values, signal, showProgress).finally(() => signal.aborted || showProgress());
  visit = { view, params, content, ask, stop, signal, place: currentPlace() };
  for (const tab of tabs) tab.ariaCurrent = tab.hash === link(view) ? "page" : null;
  document.title = `${capital(view)} · ${index.name} · mngs`;
  root.ariaBusy = true;
  showProgress();
  const drawn = await (VIEWS.get(view) ?? unknown)(visit).catch((error) => failure(error, redraw));
  if (signal.aborted) return;
  arrive(() => fill(root, drawn));
  root.ariaBusy = false;
  announce("drawn");
}

async function unknown() {
  const home = h("a.button", { href: link("search") }, "Go to the search");
  return empty("alert", "There is no such view", "The link may be incomplete.", home);
}

function showVersion() {
  const about = [index.name, count(index.images, "file"), `version ${index.version}`, index.read_only && "read only"];
  fill(document.getElementById("about"), about.filter(Boolean).join(" · "));
  follow({ stay: Boolean(visit.view), again: true });
}

async function followMarks() {
  if (!visit.onMarks) return redraw();
  await visit.onMarks();
  announce("drawn");
}

const start = () => showNewest().catch((error) => fill(root, failure(error, start)));

restoreTheme();
fill(document.getElementById("tabs"), tabs);
fill(
  document.getElementById("tools"),
  tool("undo", "Decisions", attempt(showDecisions)),
  tool("keys", "Keyboard", showKeys),
  tool("theme", "Light or dark theme", toggleTheme),
);
on("route", ({ detail }) => follow(detail));
on("version", showVersion);
on("marks", followMarks);
listenToKeys(Object.keys(TABS));
showFinder();
showSelectionBar();
followOpenImage();
acceptUploads();
watchServer();
start();
