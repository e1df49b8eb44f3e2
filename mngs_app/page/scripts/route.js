// All that a view shows is in the address, as #/view?key=value, so that any link can be shared.
import { toQuery } from "./api.js";

const LISTS = ["like", "unlike"];

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const given = new URLSearchParams(query);
  const lists = Object.fromEntries(LISTS.map((key) => [key, given.getAll(key)]));
  return { view: view || "search", params: { ...Object.fromEntries(given), ...lists } };
}

export const link = (view, params = {}) => `#/${view}${toQuery(params)}`;

export function go(view, params) {
  location.hash = link(view, params);
}

/** Note a change in the address without drawing the view again. */
export function remember(view, params) {
  history.replaceState(null, "", link(view, params));
}

/** The search on show, if there is one. */
export function currentSearch() {
  const { view, params } = currentRoute();
  return view === "search" ? params : { like: [], unlike: [] };
}

/** Another query, with the filter and weights that are in force. */
export function freshSearch(query) {
  const { where, weights, ranking, collapse, min_score } = currentSearch();
  return { ...query, where, weights, ranking, collapse, min_score };
}

/** Make an image one of the search's `like` or `unlike` examples. */
export function addExample(list, id) {
  const params = currentSearch();
  for (const key of LISTS) params[key] = params[key].filter((other) => other !== id);
  params[list].push(id);
  go("search", params);
}

export const hasQuery = (params) =>
  Boolean(params.id || params.upload || params.text || params.like.length);
