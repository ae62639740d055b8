// Keyboard shortcuts: a key activates the last visible, enabled control whose data-key matches it.
/** Return whether a key event has a modifier key or targets a text input or select. */
export const shouldIgnoreShortcut = ({ target, ctrlKey, metaKey, altKey }) =>
  ctrlKey || metaKey || altKey || target.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=range])");

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" || (event.key === "Enter" && event.target.matches("select"))) return event.target.blur();
  if (shouldIgnoreShortcut(event) || event.repeat || event.defaultPrevented) return;
  const matchingControls = document.querySelectorAll(`[data-key="${CSS.escape(event.key.toLowerCase())}"]:not(:disabled)`);
  const control = [...matchingControls].findLast((element) => element.checkVisibility());
  if (!control) return;
  event.preventDefault();
  if (control.matches("select, input:not([type=checkbox])")) control.focus();
  else control.click();
  if (control.type === "text") control.select(); // so that typing replaces the draft's value
});
