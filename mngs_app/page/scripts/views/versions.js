// The versions, each with its changes and the files that it left out.
import { get } from "../api.js";
import { facts, fill, h, heading } from "../dom.js";
import { count, moment, number, shortPath } from "../format.js";
import { icon } from "../icons.js";
import { paged } from "../pager.js";
import { remember } from "../route.js";
import { failure } from "../states.js";

const COUNTS = ["added", "changed", "moved", "removed", "failed", "skipped"];

export async function versions({ root, params, index, signal }) {
  const load = (offset) => get("versions", { offset }, signal);
  const first = await load(0);
  const opened = Number(params.version ?? index.version);
  const draw = (summary) => version(summary, summary.version === opened, index, signal);
  const title = heading(count(first.total, "version"), "Each update publishes a new one, and the server moves to it by itself.");
  fill(root, h("div.stack.column", {}, title, paged(h("div.stack.tight"), first, load, draw, signal)));
}

function version(summary, open, index, signal) {
  const { version, created, images, restores, damaged } = summary;
  const name = h("h2", {}, `Version ${version}`);
  if (damaged) return h("div.box.row", {}, name, h("span.badge.failed", {}, "its manifest is damaged"));
  const badges = [
    version === index.version && h("span.badge.current", {}, "on show"),
    restores && h("span.badge", {}, `repeats version ${restores}`),
    COUNTS.filter((kind) => summary[kind]).map((kind) => h(`span.badge.${kind}`, {}, `${number(summary[kind])} ${kind}`)),
  ];
  const when = h("span.faint.when", {}, `${count(images, "image")} · ${moment(created)}`);
  const body = h("div.stack");
  const onclick = () => remember("versions", { version });
  const ontoggle = ({ target }) => target.open && !body.hasChildNodes() && details(body, summary, index, signal);
  return h("details.box.version", { open, ontoggle }, h("summary.row", { onclick }, icon("next"), name, badges, when), body);
}

async function details(body, summary, index, signal) {
  const entry = ({ status, kind = status, path, reason, origin }) => {
    const remark = origin ? `from ${shortPath(origin, index)}` : reason;
    const words = h("span", {}, shortPath(path, index), remark && h("span.faint", {}, ` · ${remark}`));
    return h("div.entry", {}, h(`span.badge.${kind}`, {}, kind), words);
  };
  async function list(path, title) {
    const load = (offset) => get(`versions/${summary.version}/${path}`, { offset }, signal);
    const first = await load(0);
    return first.total > 0 && [h("h3", {}, title(first)), paged(h("div.entries"), first, load, entry, signal)];
  }
  const about = facts([
    ["Sources", summary.sources.join(", ")],
    ["Views", summary.settings.views.join(", ")],
    ["Recall", `${summary.recall.toFixed(3)} of the exact top ten`],
  ]);
  fill(body, about, h("progress"));
  try {
    const lists = [list("left-out", () => "Not indexed"), list("changes", ({ since }) => `Changes since version ${since}`)];
    fill(body, about, await Promise.all(lists));
  } catch (error) {
    fill(body, failure(error, () => details(body, summary, index, signal)));
  }
}
