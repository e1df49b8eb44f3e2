// Where the reviewer of duplicates differs from the suggestion. The browser remembers it by path,
// so a review outlasts a reload and a new version.

export class Verdicts {
  #key;
  #kept;

  constructor({ name }, onChange) {
    this.#key = `mngs-verdicts-${name}`;
    this.#kept = new Map(JSON.parse(localStorage[this.#key] ?? "[]"));
    this.onChange = onChange;
  }

  get size() {
    return this.#kept.size;
  }

  keeps({ path, drop }) {
    return this.#kept.get(path) ?? !drop;
  }

  set(members, keep) {
    for (const { path, drop } of members) {
      if (keep === !drop) this.#kept.delete(path);
      else this.#kept.set(path, keep);
    }
    this.#save();
  }

  clear() {
    this.#kept.clear();
    this.#save();
  }

  toJSON() {
    const paths = (wanted) => [...this.#kept].filter(([, keep]) => keep === wanted).map(([path]) => path);
    return { keep: paths(true), drop: paths(false) };
  }

  #save() {
    this.onChange();
    localStorage[this.#key] = JSON.stringify([...this.#kept]);
  }
}
