// Light or dark: as the system says, until the operator chooses.

const STORED = "reach-theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORED) ?? "";
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (localStorage.getItem(STORED) ?? system) === "dark" ? "light" : "dark";
  if (other === system) localStorage.removeItem(STORED);
  else localStorage.setItem(STORED, other);
  applyTheme();
}
