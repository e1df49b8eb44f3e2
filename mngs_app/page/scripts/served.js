// The version on show, and the watch for a newer one, for marks, and for a server that is gone.
import { get, pinTo, send } from "./api.js";
import { connection } from "./connection.js";
import { fill, h } from "./dom.js";
import { announce, on } from "./events.js";
import { askForToken } from "./sign-in.js";
import { attempt, toast } from "./states.js";

const CHECK_MS = { online: 3000, offline: 1000, locked: 3000 };
const SILENCE_MS = 15_000;
let timer;

/** What `/api/index` says of the version on show. */
export let index;

export async function showNewest() {
  const [former, newest] = [index, await get("index", { pin: null })];
  if (newest.pin === index?.pin) return;
  index = newest;
  pinTo(index.pin);
  showNotice();
  announce("version");
  if (former)
    toast(
      former.identity === index.identity
        ? `Version ${index.version} is on show.`
        : "The index was rebuilt, and the new one is on show.",
    );
}

/** Take note of the marks' revision, whoever made it. */
export function noteMarks(revision) {
  if (revision <= index.marks_revision) return;
  index.marks_revision = revision;
  announce("marks");
}

export function watchServer() {
  on("outdated", attempt(showNewest));
  on("connection", () => {
    showNotice();
    checkLater();
    if (connection === "locked") askForToken();
  });
  document.addEventListener("visibilitychange", check);
  checkLater();
}

function checkLater() {
  clearTimeout(timer);
  timer = setTimeout(check, CHECK_MS[connection]);
}

async function check() {
  if (document.hidden) return;
  const answer = send("index", {}, { signal: AbortSignal.timeout(SILENCE_MS) });
  // `send` has reported any failure that matters.
  const now = await answer.then((response) => response.json()).catch(() => null);
  checkLater();
  if (!now || now.pin !== index?.pin) return;
  const changed = now.newest.pin !== index.newest.pin;
  index.newest = now.newest;
  if (changed) showNotice();
  if (now.read_only !== index.read_only) announce("version", (index = now));
  noteMarks(now.marks_revision);
}

function showNotice() {
  const notice = document.getElementById("notice");
  if (connection === "offline") return fill(notice, "The server does not answer. The page will go on when it does.");
  if (!index || index.newest.pin === index.pin) return fill(notice);
  fill(
    notice,
    `Version ${index.newest.version} has been published.`,
    h("button.button", { onclick: attempt(showNewest) }, "Show it"),
  );
}
