// Decisions. Each is a batch of marks on the server, which colleagues and the command line see.
import { get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { fill, h, submit } from "./dom.js";
import { count, moment, sentence } from "./format.js";
import { index, noteMarks } from "./served.js";
import { attempt, toast } from "./states.js";

const own = [];

/** Store `[{ kind, value, selection }]` as one batch, and say `words` with the offer to undo it. */
export const decide = async (marks, words) => noteDecision(await post("marks", { marks }), words);

export function noteDecision({ batch, marks_revision }, words) {
  own.push(batch);
  toast(words, h("button.button", { onclick: attempt(() => undo(batch)) }, "Undo"));
  noteMarks(marks_revision);
}

export const mark = (ids, kind, value, words) => decide([{ kind, value, selection: { ids } }], words);

async function undo(batch, undone = true) {
  if (own.includes(batch)) own.splice(own.indexOf(batch), 1);
  const answer = await post("marks/undo", { batch });
  if (!undone) own.push(answer.batch);
  const again = h("button.button", { onclick: attempt(() => undo(answer.batch, !undone)) }, undone ? "Redo" : "Undo");
  toast(undone ? "Undone." : "Redone.", again);
  noteMarks(answer.marks_revision);
}

/** Only what was decided in this tab: a key should not take back a colleague's work. */
export const undoLast = attempt(() => (own.length ? undo(own.at(-1)) : toast("Nothing was decided in this tab.")));

export function askForTag(ids) {
  const images = count(ids.length, "image");
  askForValue("tag", `Tag ${images}`, {
    "Add the tag": (tag) => mark(ids, "tag", tag, `Tagged ${images} “${tag}”.`),
    "Remove it": (tag) => mark(ids, "untag", tag, `Took the tag “${tag}” off ${images}.`),
  });
}

export function askForLabel(ids) {
  const images = count(ids.length, "image");
  const actions = {
    "Set the label": (label) => mark(ids, "label", label, `Labelled ${images} “${label}”.`),
    "Clear it": () => mark(ids, "clear", "label", `Cleared the marked label of ${images}.`),
  };
  askForValue("label", `Label ${images}`, actions);
}

/** A form with a button for each action. One that takes no value needs none to be typed. */
function askForValue(field, title, actions) {
  const known = h("datalist", { id: "known" });
  const input = h("input.field", {
    "aria-label": `The ${field}`,
    list: "known",
    required: true,
    maxlength: 1000,
    autofocus: true,
  });
  const problem = h("p.problem", { role: "alert" });
  const buttons = Object.entries(actions).map(([value, run], at) =>
    h(at ? "button.button" : "button.button.primary", { value, formnovalidate: !run.length }, value),
  );
  const refused = (error) => fill(problem, sentence(error.message));
  const onsubmit = submit(({ submitter }) =>
    actions[submitter.value](input.value.trim()).then(() => dialog.close(), refused),
  );
  const dialog = openDialog(
    title,
    h("form.stack.tight", { onsubmit }, input, known, problem, h("div.row", {}, buttons)),
  );
  const suggest = ({ results }) =>
    fill(
      known,
      results.map(({ value }) => h("option", { value })),
    );
  get(`facets/${field}`, { limit: 500 }).then(suggest, () => {});
}

/** The latest batches, by anyone. */
export async function showDecisions() {
  const { results, total } = await get("marks/batches", { limit: 50 });
  function row({ batch, time, counts, undoes, undone }) {
    const words = undoes
      ? `Undo of ${undoes}`
      : Object.entries(counts)
          .map(([kind, n]) => `${kind} × ${n}`)
          .join(", ");
    const onclick = attempt(() => undo(batch).finally(() => dialog.close()));
    const action = undone ? h("span.badge", {}, "undone") : !index.read_only && h("button.link", { onclick }, "Undo");
    return h(
      "li.row",
      {},
      h("span.faint.number", {}, batch),
      h("span.grow", {}, words),
      h("span.faint.small", {}, moment(time)),
      action,
    );
  }
  const remark = total
    ? "Made here, by colleagues, or with mngs mark. The newest come first."
    : "Nothing has been marked yet.";
  const rest = total > results.length && h("p.faint", {}, "mngs marks --history lists the earlier ones.");
  const dialog = openDialog("Decisions", [
    h("p.faint", {}, remark),
    h("ul.stack.tight.plain", {}, results.map(row)),
    rest,
  ]);
}
