// The one way to page. A list is a column of pages, and grows as its end comes into sight. A page
// far from sight is emptied and keeps its height, so a long list costs no more than a short one.
import { fill, h } from "./dom.js";
import { failure } from "./states.js";

// The grid's number of columns always divides this, so pages join without a seam.
const PAGE_SIZE = 60;
const REACH = "1400px";
const lists = new WeakMap();

/**
 * `load(offset, limit)` gives `{ results, next }`, and `draw(item)` an element, which may be asked
 * for many times. `layout` is the class of a page, and `ending(lastPage)` goes below the last.
 * The list has its `first` page, and an `element` that is drawn at the visit's place.
 */
export async function paged({ signal, place }, load, draw, options) {
  const list = new List(signal, load, draw, options);
  await list.start(place.pages);
  return list;
}

/** The list that an element lies in, and the position there of the item that it is part of. */
export const listOf = (element) => lists.get(element.closest(".list"));
export const positionOf = (element) => Number(element.closest("[data-position]")?.dataset.position);

/** What `paged` needs to bring the list in `root` back as it is. */
export const pagesOf = (root) =>
  [...root.querySelectorAll(".page")].map((page) => [page.getBoundingClientRect().height, page.hasChildNodes()]);

class List {
  #answers = new Map();
  #pages = [];
  #near = new Set();
  #column = h("div");
  #end = h("div.ending");
  #watcher = new IntersectionObserver((entries) => entries.forEach((entry) => this.#seen(entry)), {
    rootMargin: REACH,
  });
  element = h("div.list", {}, this.#column, this.#end);

  constructor(signal, load, draw, { layout = "grid", size = PAGE_SIZE, ending } = {}) {
    Object.assign(this, { signal, load, draw, layout, size, ending });
    lists.set(this.element, this);
    signal.addEventListener("abort", () => this.#watcher.disconnect());
  }

  async start(former) {
    const pages = former?.length ? former : [[0, true]];
    for (const [height] of pages) this.#append(height);
    this.first = await this.#answer(0);
    this.#truncate(this.first.next == null ? 1 : Math.ceil((this.first.total ?? Infinity) / this.size));
    this.#near = new Set(this.#pages.keys().filter((number) => pages[number][1]));
    await this.settled();
  }

  /** Resolves when the pages near sight are drawn. */
  settled = () => Promise.all([...this.#near].map((number) => this.#open(number)));

  /** The items from one position up to another, or to the end of those that were loaded. */
  async items(start = 0, end = (Math.max(...this.#answers.keys()) + 1) * this.size) {
    const [first, items] = [Math.floor(start / this.size), []];
    for (let number = first; number * this.size < end; number++) items.push(...(await this.#answer(number)).results);
    return items.slice(start - first * this.size, end - first * this.size);
  }

  #answer(number) {
    if (!this.#answers.has(number)) {
      const answer = Promise.resolve(this.load(number * this.size, this.size));
      answer.catch(() => this.#answers.delete(number));
      this.#answers.set(number, answer);
    }
    return this.#answers.get(number);
  }

  #append(height) {
    const page = h(`div.page.${this.layout}`, { style: { height: `${height}px` } });
    this.#pages.push(this.#column.appendChild(page));
    this.#watcher.observe(page);
  }

  #truncate(length) {
    for (const page of this.#pages.splice(length)) page.remove();
  }

  #seen({ target: page, isIntersecting, boundingClientRect }) {
    const number = this.#pages.indexOf(page);
    if (number < 0 || !page.isConnected) return;
    if (isIntersecting) {
      this.#near.add(number);
      return this.#open(number);
    }
    this.#near.delete(number);
    if (page.contains(document.activeElement)) return;
    page.style.height = `${boundingClientRect.height}px`;
    fill(page);
  }

  async #open(number) {
    const answer = await this.#answer(number).catch((error) => this.#fail(number, error));
    const page = this.#pages[number];
    if (!answer || !page || page.hasChildNodes() || !this.#near.has(number) || this.signal.aborted) return;
    page.style.height = "";
    fill(
      page,
      answer.results.map((item, at) => this.#drawItem(item, number * this.size + at)),
    );
    if (answer.next == null) {
      this.#truncate(number + 1);
      fill(this.#end, this.ending?.(answer));
    } else if (number + 1 === this.#pages.length) {
      this.#append(0);
    }
  }

  #drawItem(item, position) {
    const element = this.draw(item);
    element.id = `item-${position}`;
    element.dataset.position = position;
    return element;
  }

  #fail(number, error) {
    const page = this.#pages[number];
    if (!page || this.signal.aborted) return;
    const retry = () => {
      fill(page);
      this.#open(number);
    };
    page.style.height = "";
    fill(page, failure(error, retry));
  }
}
