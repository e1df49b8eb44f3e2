// What stands in for content: nothing to show, an error, a wait, a passing message.
import { awaited } from "./api.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
let toastTimer;

export function empty(symbol, title, text, action) {
  return h("div.state", {}, icon(symbol), h("h2", {}, title), h("p", {}, text), action);
}

export function failure(error, retry) {
  const passing = !(error.status >= 400 && error.status < 429);
  const state = empty(
    "alert",
    passing ? "Something went wrong" : "That did not work",
    error.message,
    passing
      ? h("button.button", { onclick: retry }, "Try again")
      : h("button.button", { onclick: () => history.back() }, "Go back"),
  );
  state.setAttribute("role", "alert");
  return state;
}

/** Show the progress of the server's work in `root`, and give its result. */
export function withProgress(root, title, path, values, signal) {
  const bar = h("progress", { "aria-label": title });
  const words = h("p.number");
  const remark = h("p.small", {}, "This runs once for each version. You can leave and come back.");
  fill(root, h("div.state.late", {}, h("h2", {}, title), bar, words, remark));
  return awaited(path, values, signal, ({ step, done, total }) => {
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
    fill(words, total ? `${step}: ${number(done)} of ${number(total)}` : step);
  });
}

/** A message that passes, or stays if it offers something to do. */
export function toast(text, action) {
  const element = document.getElementById("toast");
  clearTimeout(toastTimer);
  fill(element, text, action);
  if (!action) toastTimer = setTimeout(() => fill(element), TOAST_MS);
}
