// Keyboard shortcuts for the review queue: j and k move the focus, and x toggles the row's checkbox.
import { shouldIgnoreShortcut } from "./keyboard-shortcuts.js";

const rows = [...document.querySelectorAll(".queue li")];
const getCheckbox = (row) => row.querySelector("input");

document.addEventListener("keydown", (event) => {
  if (shouldIgnoreShortcut(event) || !rows.length) return;
  const focusedIndex = rows.findIndex((row) => row.contains(document.activeElement));
  const step = { j: 1, k: -1 }[event.key];
  if (step) rows[Math.min(Math.max(focusedIndex + step, 0), rows.length - 1)].querySelector("a").focus();
  if (event.key === "x" && focusedIndex >= 0) getCheckbox(rows[focusedIndex]).click();
});
document.querySelector("#all")?.addEventListener("change", ({ target }) => rows.forEach((row) => (getCheckbox(row).checked = target.checked)));
