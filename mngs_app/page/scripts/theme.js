// The system's theme, until the user picks the other one.
const KEY = "mngs-theme";
const root = document.documentElement;

export function restoreTheme() {
  if (localStorage[KEY]) root.dataset.theme = localStorage[KEY];
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage[KEY] = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  restoreTheme();
}
