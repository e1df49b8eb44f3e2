// Where the user is in a view: the scroll position, the focus, and the pages of its list.
// Each entry of the history has its own, which outlasts Back and a reload.
import { pagesOf } from "./pager.js";

const KEY = "mngs-places";
const KEPT = 100;
const CONTROLS = "a[href], button, input, select, summary, [tabindex]";
const root = document.getElementById("view");
const places = new Map(JSON.parse(sessionStorage[KEY] ?? "[]"));
let entry;
let destination;

export const TOP = { scroll: 0 };

/** The place that the view is on its way to, or else the one that it is at. */
export const currentPlace = () => destination ?? { scroll: scrollY, focus: describeFocus(), pages: pagesOf(root) };

/** Leave the place with the entry that was on show, and return that of the present one. */
export function switchEntry() {
  leave();
  if (!history.state?.entry) history.replaceState({ ...history.state, entry: Math.random().toString(36) }, "");
  entry = history.state.entry;
  return places.get(entry) ?? TOP;
}

export const headFor = (place) => (destination = place);
export const isUnderWay = () => Boolean(destination);

/** Put new content in the view, at the current place. */
export function arrive(replaceContent) {
  const { scroll, focus } = currentPlace();
  destination = null;
  replaceContent();
  scrollTo(0, scroll);
  if (!focus || document.activeElement.closest("#finder, dialog")) return;
  const owner = document.getElementById(focus.id);
  (owner?.querySelectorAll(CONTROLS)[focus.nth] ?? owner?.querySelector(CONTROLS))?.focus({ preventScroll: true });
}

/** The focus is at the nth control of the nearest element that has an id. */
function describeFocus() {
  const focused = document.activeElement;
  if (!root.contains(focused)) return null;
  const owner = focused.parentElement.closest("[id]");
  return { id: owner.id, nth: [...owner.querySelectorAll(CONTROLS)].indexOf(focused) };
}

function leave() {
  places.delete(entry);
  if (entry) places.set(entry, currentPlace());
}

history.scrollRestoration = "manual";
addEventListener("pagehide", () => {
  leave();
  sessionStorage[KEY] = JSON.stringify([...places].slice(-KEPT));
});
