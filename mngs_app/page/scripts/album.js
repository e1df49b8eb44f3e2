// A group of images as a link, by a collage of some of them.
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { photo } from "./photo.js";

export function album(href, ids, title, remark, extra) {
  const collage = h("div.collage", {}, ids.length ? ids.slice(0, 6).map((id) => photo(id)) : icon("check"));
  return h(
    "a.album.box",
    { href },
    collage,
    h("div.words", {}, h("h2.row", {}, title), h("p.faint.small", {}, remark), extra),
  );
}
