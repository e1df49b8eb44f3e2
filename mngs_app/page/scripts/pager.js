// A list that fetches its next page as its end comes into sight.
import { fill, h } from "./dom.js";
import { failure } from "./states.js";

/**
 * `first` is a page, `{ results, next }`; `load(offset)` gives the others, and `draw` an item's
 * element. Returns the element that holds `list`.
 */
export function paged(list, first, load, draw, signal) {
  const end = h("div.more");
  const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && more(), {
    rootMargin: "900px",
  });
  let next;

  function add(page) {
    list.append(...page.results.map(draw));
    next = page.next;
    if (next != null) watcher.observe(end);
  }

  async function more() {
    watcher.disconnect();
    fill(end);
    try {
      add(await load(next));
    } catch (error) {
      if (!signal.aborted) fill(end, failure(error, more));
    }
  }

  signal.addEventListener("abort", () => watcher.disconnect());
  add(first);
  return h("div", {}, list, end);
}
