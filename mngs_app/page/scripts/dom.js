// Building elements. Strings only ever become text nodes, so no name can turn into markup.

/** `h("a.button.primary", { href, onclick }, "Text", child)`. Empty values are left out. */
export function h(description, attributes, ...children) {
  const [tag, ...classes] = description.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

/** A form's handler, in place of the browser's own submitting. */
export const submit = (handler) => (event) => {
  event.preventDefault();
  handler(event);
};

export function heading(title, remark, ...controls) {
  const words = h("div.words", {}, h("h1", {}, title), h("p.faint", {}, remark));
  return h("div.heading", {}, words, h("div.row.controls", {}, controls));
}

export const chipLink = (href, chosen, ...content) =>
  h("a.chip", { href, "aria-current": `${Boolean(chosen)}` }, content);

/** A list of [name, value] pairs, without those that have no value. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return h(
    "dl.facts",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
