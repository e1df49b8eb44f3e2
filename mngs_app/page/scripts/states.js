// What stands in for content: nothing to show, an error, a wait, a passing message.
import { fill, h } from "./dom.js";
import { next } from "./events.js";
import { number, sentence } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
const OFFER_MS = 20_000;
let toastTimer;

export function empty(symbol, title, text, action) {
  return h("div.state", {}, h("span.symbol", {}, icon(symbol)), h("h2", {}, title), h("p", {}, text), action);
}

export function failure(error, retry) {
  const passing = !(error.status >= 400 && error.status < 429);
  const state = empty(
    "alert",
    passing ? "Something went wrong" : "That did not work",
    sentence(error.message),
    passing
      ? h("button.button", { onclick: () => retry() }, "Try again")
      : h("button.button", { onclick: () => history.back() }, "Go back"),
  );
  state.setAttribute("role", "alert");
  if (passing) next("connection").then(() => state.isConnected && retry());
  return state;
}

/** Show how far the server's work has come, or with no argument that the wait is over. */
export function showProgress(progress) {
  const element = document.getElementById("waiting");
  if (!progress) return fill(element);
  if (!element.hasChildNodes()) {
    const remark = h("p.faint.small", {}, "This runs once for each version. You can leave and come back.");
    fill(element, h("strong.number"), h("progress", { "aria-label": "Working" }), remark);
  }
  const [words, bar] = element.children;
  const { step, done, total } = progress;
  fill(words, total ? `${step}: ${number(done)} of ${number(total)}` : step);
  if (total) bar.value = done / total;
  else bar.removeAttribute("value");
}

/** A message that passes, more slowly if it offers something to do. */
export function toast(text, action) {
  const element = document.getElementById("toast");
  clearTimeout(toastTimer);
  fill(element, text, action);
  toastTimer = setTimeout(() => fill(element), action ? OFFER_MS : TOAST_MS);
}

/** A handler that says so if `work` fails. */
export function attempt(work) {
  return async (...values) => {
    try {
      return await work(...values);
    } catch (error) {
      if (error.name !== "AbortError") toast(sentence(error.message));
    }
  };
}
