// The clusters of one level as albums, or one cluster with its parts and its images.
import { album } from "../album.js";
import { thumbnailUrl } from "../api.js";
import { card, dot } from "../card.js";
import { chipLink, h, heading } from "../dom.js";
import { clusterName, count, number } from "../format.js";
import { icon, linkButton } from "../icons.js";
import { paged } from "../pager.js";
import { link } from "../route.js";
import { matchingIds, selectAll } from "../selection-bar.js";
import { index } from "../served.js";
import { empty } from "../states.js";

const NAMED_BY = { label: "label", folder: "folder", keyword: "keyword", caption: "word in their caption" };

/** The index's own level needs no naming. */
const levelParam = (level) => (level === index.level ? null : level);

// Numbers mean something only under one fit of the model, so a link names that too.
const linkTo = ({ cluster, level }, component) =>
  link("clusters", { cluster, level: levelParam(level), component, fit: index.fit });

export const clusters = (visit) => (visit.params.cluster == null ? overview(visit) : oneCluster(visit));

async function overview(visit) {
  const load = (offset, limit) => visit.ask("clusters", { level: visit.params.level, offset, limit });
  const draw = (one) =>
    album(
      linkTo(one),
      one.examples,
      [dot(one.cluster), h("span.clip", {}, clusterName(one))],
      count(one.size, "image"),
    );
  const { first, element } = await paged(visit, load, draw, { layout: "albums" });
  const level = (size, at) => chipLink(link("clusters", { level: levelParam(at) }), at === first.level, number(size));
  const levels = index.levels.length > 1 && [
    h("span.faint", {}, "Coarse"),
    index.levels.map(level),
    h("span.faint", {}, "Fine"),
  ];
  return [
    heading(
      count(first.total, "cluster"),
      "The groups that the collection falls into, each by typical images.",
      levels,
    ),
    element,
  ];
}

async function oneCluster(visit) {
  const { params, ask, signal } = visit;
  const { cluster, level, component, fit = index.fit } = params;
  if (`${fit}` !== `${index.fit}`)
    return gone("The model has been fitted again since this link was made, and the clusters are new.");
  const found = await ask(`clusters/${encodeURIComponent(cluster)}`, { level }).catch((error) =>
    error.status > 404 ? Promise.reject(error) : null,
  );
  if (!found) return gone(`This version has no cluster ${cluster}.`);
  if (component != null && !found.components.some((one) => `${one.component}` === component))
    return gone(`Cluster ${cluster} has no component ${component}.`);
  const asked = { cluster, level, component };
  const finer = found.level != null && found.level + 1 < index.levels.length;
  const [{ first, element }, parent, children] = await Promise.all([
    paged(visit, (offset, limit) => ask("images", { ...asked, offset, limit }), card),
    found.level > 0 && ask(`clusters/${found.parent}`, { level: found.level - 1 }),
    finer && ask("clusters", { level: found.level + 1, parent: cluster }),
  ]);
  const title = heading(
    clusterName(found) + (component == null ? "" : `, component ${component}`),
    `${count(first.total, "image")}, the most typical first. ${component == null ? naming(found) : ""}`,
    selectAll(() => matchingIds(asked, signal)),
    linkButton("map", "On the map", link("map", { cluster, level })),
    level == null && linkButton("search", "Search in it", link("search", { cluster })),
  );
  const [above, words] =
    parent?.size > found.size
      ? [linkTo(parent), `Part of ${clusterName(parent)}`]
      : [link("clusters", { level }), "All clusters"];
  const up = chipLink(above, false, icon("previous"), h("span.clip", {}, words));
  return [title, h("div.row.chips", {}, up, parts(found, children?.results ?? [], component)), element];
}

function naming({ named_by, matching }) {
  if (named_by === "model") return "Its name is a network's guess.";
  return named_by ? `It is named by the ${NAMED_BY[named_by]} of ${count(matching, "file")}.` : "";
}

/** The clusters of the next level, or where that does not divide it, the components. */
function parts(cluster, children, chosen) {
  const chip = (href, current, id, name, size) =>
    chipLink(
      href,
      current,
      h("img", { src: thumbnailUrl(id), alt: "", loading: "lazy" }),
      name,
      " ",
      h("span.faint", {}, number(size)),
    );
  if (children.length > 1 && chosen == null)
    return children.map((one) => chip(linkTo(one), false, one.examples[0], clusterName(one), one.size));
  const one = ({ component, size, example }) =>
    chip(linkTo(cluster, component), `${component}` === chosen, example, `Component ${component}`, size);
  return (
    cluster.components.length > 1 && [chipLink(linkTo(cluster), chosen == null, "All"), cluster.components.map(one)]
  );
}

const gone = (reason) =>
  empty("clusters", "That group is gone", reason, h("a.button", { href: link("clusters") }, "See the clusters"));
