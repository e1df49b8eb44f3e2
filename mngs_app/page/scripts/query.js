// What the address asks for: the query of a search, and the filters that narrow a view.
import { change, currentRoute, link } from "./route.js";

/** The filters that are picked from a list, each with its field in the filter language. */
export const FACETS = {
  folder: "folder",
  label: "label",
  tag: "tag",
  date: "captured",
  issue: "issue",
  cluster: "cluster",
};
export const NO_FILTERS = Object.fromEntries(
  [...Object.keys(FACETS), "level", "q", "where", "min_score"].map((key) => [key, null]),
);

export const isFiltered = (params) => Object.keys(NO_FILTERS).some((key) => params[key]);
export const hasQuery = (params) => Boolean(params.id || params.upload || params.text || params.like.length);

/** The filters in force, as the server takes them. Only its own level of clusters is a field. */
export function filtersOf({ q, where, level, ...params }) {
  const fields = Object.entries(FACETS).filter(([key]) => params[key] && !(key === "cluster" && level));
  const terms = fields.map(([key, field]) => `${field} = '${params[key].replaceAll("'", "''")}'`);
  const all = [...terms, where && (terms.length ? `(${where})` : where)].filter(Boolean);
  return { q, where: all.join(" and "), ...(level && params.cluster && { cluster: params.cluster, level }) };
}

/** The search on show, if there is one. */
export function currentSearch() {
  const { view, params } = currentRoute();
  return view === "search" ? params : { like: [], unlike: [] };
}

/** The address of another query. It keeps the way of ranking, but no filter. */
export function freshSearch(query) {
  const { weights, ranking, collapse } = currentSearch();
  return link("search", { ...query, weights, ranking, collapse });
}

/** Make an image one of the search's `like` or `unlike` examples. */
export function addExample(list, id) {
  const params = currentSearch();
  const [like, unlike] = [params.like, params.unlike].map((ids) => ids.filter((other) => other !== id));
  const examples = { like, unlike };
  examples[list].push(id);
  change(examples, { stay: true });
}
