import { h } from "./dom.js";
import { tool } from "./icons.js";

/** The one modal dialog, which Escape and a click beside it close. It takes the place of any other. */
export function openDialog(title, content) {
  closeDialog();
  const heading = h(
    "div.row",
    {},
    h("h2.grow", {}, title),
    tool("close", "Close", () => dialog.close()),
  );
  // The second click of a double click lands beside the dialog that the first one opened.
  const onclick = ({ target, detail }) => target === dialog && detail === 1 && dialog.close();
  const attributes = { "aria-label": title, onclick, onclose: () => dialog.remove() };
  const dialog = h("dialog.modal", attributes, h("div.stack", {}, heading, content));
  document.body.appendChild(dialog).showModal();
  return dialog;
}

export const closeDialog = () => document.querySelector("dialog.modal")?.close();
