// The selection as it was when the view was opened, so that an image that is let go stays in sight.
import { card } from "../card.js";
import { heading } from "../dom.js";
import { count } from "../format.js";
import { paged } from "../pager.js";
import { selection } from "../selection.js";
import { empty } from "../states.js";

export async function selected(visit) {
  const ids = [...selection];
  if (!ids.length)
    return empty("select", "Nothing is selected", "Tick images in any view, or drag across the map with Shift.");
  async function load(offset, limit) {
    const end = offset + limit;
    const { results } = await visit.ask("images", { id: ids.slice(offset, end), limit });
    return { results, total: ids.length, next: end < ids.length ? end : null };
  }
  const { element } = await paged(visit, load, (item) => card(item, { folder: true }));
  return [heading(`${count(ids.length, "image")} to look through`, "Untick those that do not belong."), element];
}
