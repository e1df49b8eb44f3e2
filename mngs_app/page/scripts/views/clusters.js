// All clusters as albums, or one with its components and images.
import { ApiError, get, thumbnailUrl } from "../api.js";
import { card, dot } from "../card.js";
import { chipLink, fill, h, heading } from "../dom.js";
import { count, number } from "../format.js";
import { icon } from "../icons.js";
import { paged } from "../pager.js";
import { photo } from "../photo.js";
import { link } from "../route.js";

export async function clusters({ root, params, signal }) {
  const results = [];
  for (let offset = 0; offset != null; ) {
    const page = await get("clusters", { offset }, signal);
    results.push(...page.results);
    offset = page.next;
  }
  if (params.cluster == null) {
    const title = heading(count(results.length, "cluster"), "The groups that the collection falls into, each by its most typical images.");
    return fill(root, h("div.stack", {}, title, h("div.albums", {}, results.map(album))));
  }
  const found = results.find(({ cluster }) => `${cluster}` === params.cluster);
  if (!found) throw new ApiError(404, `This version has no cluster ${params.cluster}.`);
  const { cluster, component } = params;
  const load = (offset) => get("images", { cluster, component, offset, limit: 60 }, signal);
  const images = paged(h("div.grid"), await load(0), load, (item) => card(item), signal);
  const title = heading(
    `Cluster ${cluster}`,
    `${count(found.size, "image")} in ${count(found.components.length, "component")}, the most typical first.`,
    h("a.button", { href: link("map", { cluster }) }, icon("map"), "On the map"),
    h("a.button", { href: link("search", { where: `cluster = ${cluster}` }) }, icon("search"), "Search in it"),
  );
  fill(root, h("div.stack", {}, title, components(found, component), images));
}

function album({ cluster, size, components, examples }) {
  const sizes = `${count(size, "image")} · ${count(components.length, "component")}`;
  return h(
    "a.album.box",
    { href: link("clusters", { cluster }) },
    h("div.collage", {}, examples.map((id) => photo(id))),
    h("div.row", {}, dot(cluster), h("h2", {}, `Cluster ${cluster}`), h("span.faint.small", {}, sizes)),
  );
}

function components({ cluster, components }, chosen) {
  const chip = (component, ...content) =>
    chipLink(link("clusters", { cluster, component }), `${component}` === `${chosen}`, content);
  const one = ({ component, size, example }) =>
    chip(component, h("img", { src: thumbnailUrl(example), alt: "" }), `Component ${component}`, h("span.faint", {}, number(size)));
  return components.length > 1 && h("div.row.components", {}, chip(undefined, "All"), components.map(one));
}
