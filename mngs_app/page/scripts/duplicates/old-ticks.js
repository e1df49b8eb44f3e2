// Release 0.1.0 kept a review's ticks in the browser, as [path, keep] pairs under the index's name.
import { post } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { noteDecision } from "../marks.js";
import { redraw } from "../route.js";
import { index } from "../served.js";
import { attempt } from "../states.js";

const key = () => `mngs-verdicts-${index.name}`;
// Two indexes of one name shared their ticks, so those of other folders are left where they are.
const isOwn = ([path]) => index.roots.some((root) => path.startsWith(root.endsWith("/") ? root : `${root}/`));

function stored() {
  try {
    return JSON.parse(localStorage[key()]).filter(([path]) => typeof path === "string");
  } catch {
    return [];
  }
}

function forget() {
  const others = stored().filter((tick) => !isOwn(tick));
  if (others.length) localStorage[key()] = JSON.stringify(others);
  else localStorage.removeItem(key());
}

/** Marks are shared with colleagues, so the ticks become marks only when asked. */
export function offerOldTicks() {
  const ticks = stored().filter(isOwn);
  if (!ticks.length || index.read_only) return null;
  const paths = (wanted) => ticks.filter(([, keep]) => keep === wanted).map(([path]) => path);
  const takeOver = attempt(async () => {
    const answer = await post("review/ticks", { keep: paths(true), drop: paths(false) });
    forget();
    noteDecision(answer, `Took over ${answer.files} of ${count(ticks.length, "tick")}.`);
  });
  return h(
    "div.box.row",
    {},
    h(
      "p.offer",
      {},
      `This browser holds ${count(ticks.length, "tick")} from an earlier review, which nobody else sees.`,
    ),
    h("button.button.primary", { onclick: takeOver }, "Take them over"),
    h("button.button", { onclick: () => (forget(), redraw()) }, "Discard them"),
  );
}
