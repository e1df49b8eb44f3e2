// Images that are dropped, pasted or chosen. They stay in this tab, under a key in the address.
import { bytes } from "./format.js";
import { freshSearch, go } from "./route.js";
import { toast } from "./states.js";

export const uploads = new Map();
const chooser = document.getElementById("chooser");
let largest = Infinity;

function searchWith(file) {
  if (!file) return toast("That is not a file. Save the image first, or copy it and paste it here.");
  if (file.size > largest) return toast(`${file.name} is over the limit of ${bytes(largest)}.`);
  const upload = Date.now().toString(36);
  uploads.set(upload, { file, url: URL.createObjectURL(file) });
  go("search", freshSearch({ upload }));
}

export const chooseFile = () => chooser.click();

export function acceptUploads(limit) {
  largest = limit;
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
