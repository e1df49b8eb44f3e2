import { send } from "./api.js";
import { whenOnline } from "./connection.js";
import { fill, h, submit } from "./dom.js";
import { empty } from "./states.js";

/** The form for the server's token, which buys a cookie: an <img> cannot send a header. */
export async function askForToken() {
  if (document.querySelector(".sign-in")) return;
  const token = h("input.field", { type: "password", "aria-label": "Token", required: true, autofocus: true });
  const problem = h("p.problem", { role: "alert" });
  function signIn() {
    // `fetch` refuses other characters in a header, as if the network were down.
    const headers = { Authorization: `Bearer ${token.value.trim().replace(/[^ -~]/g, "?")}` };
    send("session", { pin: null }, { method: "POST", headers }).catch((error) =>
      fill(problem, error.status === 401 ? "The server did not accept that token." : error.message),
    );
  }
  const form = h(
    "form.stack.tight",
    { onsubmit: submit(signIn) },
    token,
    h("button.button.primary", {}, "Open"),
    problem,
  );
  const content = empty(
    "lock",
    "This collection needs a token",
    "It is the MNGS_TOKEN that the server was started with.",
    form,
  );
  const dialog = h("dialog.sign-in", { "aria-label": "Sign in", closedby: "none" }, content);
  document.body.appendChild(dialog).showModal();
  await whenOnline();
  dialog.close();
  dialog.remove();
}
