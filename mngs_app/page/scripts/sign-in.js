import { request } from "./api.js";
import { fill, h } from "./dom.js";
import { empty } from "./states.js";

/** The form for the server's token, which buys a cookie: an <img> cannot send a header. */
export function signIn() {
  const token = h("input.field", { type: "password", "aria-label": "Token", required: true, autofocus: true });
  const problem = h("p", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      const headers = { Authorization: `Bearer ${token.value.trim()}` };
      await request("session", {}, { method: "POST", headers });
      location.reload();
    } catch {
      fill(problem, "The server did not accept that token.");
    }
  }
  const form = h("form.stack.tight", { onsubmit }, token, h("button.button.primary", {}, "Open"), problem);
  return empty("lock", "This collection needs a token", "It is the MNGS_TOKEN that the server was started with.", form);
}
