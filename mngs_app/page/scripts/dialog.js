import { h } from "./dom.js";
import { tool } from "./icons.js";

/** A modal dialog, which Escape, a click beside it and any link close. */
export function openDialog(label, content) {
  const close = tool("close", "Close", () => dialog.close(), { class: "tool close" });
  const onclick = ({ target }) => (target === dialog || target.closest("a")) && dialog.close();
  const dialog = h("dialog", { "aria-label": label, onclick, onclose: () => dialog.remove() }, close, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
