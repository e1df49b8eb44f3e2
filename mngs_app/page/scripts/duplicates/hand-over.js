// The end of a review: the command that moves the files, or the list of those that stay.
import { get, request } from "../api.js";
import { openDialog } from "../dialog.js";
import { download, fill, h } from "../dom.js";
import { bytes, count, sentence } from "../format.js";

export async function showHandOver() {
  const { files, bytes: freed, unmoved, command } = await get("cleaning");
  const problem = h("p.problem", { role: "alert" });
  const save = (format, words) => {
    const onclick = () => saveKeepList(format).catch((error) => fill(problem, sentence(error.message)));
    return h("button.button", { onclick }, words);
  };
  const step = (words, line) =>
    h("div.stack.tight", {}, h("p.faint", {}, words), h("code.command", { tabindex: 0 }, line));
  openDialog("Clean up", [
    h(
      "p",
      {},
      files
        ? `mngs clean would move ${count(files, "file")} to a quarantine. Deleting that frees ${bytes(freed)}.`
        : "mngs clean has no file to move.",
    ),
    unmoved > 0 &&
      h(
        "p",
        {},
        `It cannot move ${count(unmoved, "dropped file")}, such as those in archives or on S3. The keep-list leaves them out.`,
      ),
    files > 0 && [
      step("On the machine that holds the files, see the plan:", command),
      step("Then move the files. --undo puts them back.", `${command} --apply`),
    ],
    h("p.faint", {}, "Or take the list of every file that stays."),
    h("div.row", {}, save("csv", "Export the keep-list"), save("parquet", "As Parquet")),
    problem,
  ]);
}

async function saveKeepList(format) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: "{}" };
  download(`keep-list.${format}`, await (await request("duplicates/keep-list", { format }, options)).blob());
}
