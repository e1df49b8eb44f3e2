// Whether the server can be used. Every request reports here, and all that depends on it asks here.
import { announce, next } from "./events.js";

/** "online"; "offline" while nothing answers; "locked" while the server wants its token. */
export let connection = "online";

export function report(state) {
  if (state === connection) return;
  connection = state;
  announce("connection");
}

export async function whenOnline() {
  while (connection !== "online") await next("connection");
}
