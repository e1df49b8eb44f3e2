// Images that are dropped, pasted or chosen. The server holds each under the hash of its bytes.
import { request } from "./api.js";
import { bytes } from "./format.js";
import { currentSearch, freshSearch } from "./query.js";
import { go, redraw } from "./route.js";
import { index } from "./served.js";
import { attempt, toast } from "./states.js";

const chooser = document.getElementById("chooser");

const searchWith = attempt(async (file) => {
  if (!file) return toast("That is not a file. Save the image first, or copy it and paste it here.");
  if (file.size > index.limits.upload_bytes)
    return toast(`${file.name} is over the limit of ${bytes(index.limits.upload_bytes)}.`);
  const body = new FormData();
  body.append("image", file);
  toast(`Reading ${file.name}…`);
  const { upload } = await (await request("uploads", {}, { method: "POST", body })).json();
  toast();
  // The same image again: the server may have forgotten it, but the address holds the examples.
  if (upload === currentSearch().upload) redraw();
  else go(freshSearch({ upload }));
});

export const chooseFile = () => chooser.click();

export function acceptUploads() {
  chooser.addEventListener("change", () => {
    searchWith(chooser.files[0]);
    chooser.value = "";
  });
  const cover = (shown) => document.body.classList.toggle("dragging", shown);
  addEventListener("dragover", (event) => {
    event.preventDefault();
    cover(event.dataTransfer.types.includes("Files"));
  });
  addEventListener("dragleave", (event) => event.relatedTarget || cover(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    cover(false);
    searchWith(event.dataTransfer.files[0]);
  });
  addEventListener("paste", ({ clipboardData }) => {
    if (clipboardData.files.length) searchWith(clipboardData.files[0]);
  });
}
