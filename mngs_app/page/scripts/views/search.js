// Search results, or the whole collection while there is no query.
import { ApiError, get, request } from "../api.js";
import { card } from "../card.js";
import { fill, h, heading } from "../dom.js";
import { count } from "../format.js";
import { paged } from "../pager.js";
import { go, hasQuery } from "../route.js";
import { empty, failure } from "../states.js";
import { uploads } from "../uploads.js";
import { searchPanel } from "./search-panel.js";

const PAGE = 60;

export async function search({ root, params, index, signal, redraw }) {
  const asking = hasQuery(params);
  const load = asking
    ? (offset) => find(params, offset, index, signal)
    : (offset) => get("images", { where: params.where, offset, limit: PAGE }, signal);
  const results = h("section.stack", { "aria-label": "Results" });
  const showFrame = () => {
    if (!results.isConnected && !signal.aborted) fill(root, h("div.search", {}, searchPanel(params, index), results));
  };
  // A quick answer replaces the old one without a flash; a slow one shows that it is on its way.
  fill(results, h("div.state", {}, h("progress", { "aria-label": "Searching" })));
  setTimeout(showFrame, 200);
  try {
    const first = await load(0);
    fill(results, first.results.length ? listing(first, asking, params, load, signal) : nothing(params));
  } catch (error) {
    fill(results, failure(error, redraw));
  }
  showFrame();
}

async function find({ upload, ...params }, offset, { limits }, signal) {
  const options = { signal };
  if (upload) {
    if (!uploads.has(upload)) {
      throw new ApiError(404, "An image of your own stays in the tab that it was dropped on. Drop it here again.");
    }
    Object.assign(options, { method: "POST", body: new FormData() });
    options.body.append("image", uploads.get(upload).file);
  }
  const { results } = await (await request("search", { ...params, k: PAGE, offset }, options)).json();
  const next = offset + PAGE;
  return { results, next: results.length === PAGE && next <= limits.offset ? next : null };
}

function listing(first, asking, params, load, signal) {
  const title = asking
    ? heading("Most alike", "Best first. Steer with + and − on an image, or click it to search from there.")
    : heading(count(first.total, params.where ? "matching image" : "image"), "Click one to find those most like it.");
  return [title, paged(h("div.grid"), first, load, (item) => card(item), signal)];
}

function nothing(params) {
  const onclick = () => go("search", { ...params, where: null, min_score: null });
  const clear = h("button.button", { onclick }, "Clear the filters");
  return empty("search", "No image matches", "The filters leave nothing to show.", clear);
}
