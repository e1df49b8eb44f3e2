// All that a view shows is in the address, as #/view?key=value, so that any link can be shared.
import { toQuery } from "./api.js";
import { announce } from "./events.js";

const LISTS = ["like", "unlike"];

/** `content` is the address without what needs no new drawing: the open image and the map's camera. */
export function currentRoute() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [view, given] = [name || "search", new URLSearchParams(query)];
  const params = { ...Object.fromEntries(given), ...Object.fromEntries(LISTS.map((key) => [key, given.getAll(key)])) };
  given.delete("open");
  given.delete("at");
  given.sort();
  return { view, params, content: `${view}?${given}` };
}

export const link = (view, params = {}) => `#/${view}${toQuery(params)}`;

/** The address on show, with some changes. */
export function linkWith(changes) {
  const { view, params } = currentRoute();
  return link(view, { ...params, open: null, ...changes });
}

/** `stay` keeps the scroll position and the focus, and `replace` adds nothing to the history. */
export function go(address, { stay = false, replace = false, state } = {}) {
  if (replace) history.replaceState(history.state, "", address);
  else history.pushState(state ?? null, "", address);
  announce("route", { stay, replace });
}

export const change = (changes, options) => go(linkWith(changes), options);

/** Draw the view again, at the same place. */
export const redraw = () => announce("route", { stay: true, again: true });

addEventListener("popstate", () => announce("route", { browsed: true }));
