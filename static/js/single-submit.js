// Drops a repeated POST, as from a double click. A later one is allowed, in case the first was cancelled.
const DEBOUNCE_MS = 1500;
let lastSubmitTime = -Infinity;

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  if (event.timeStamp - lastSubmitTime < DEBOUNCE_MS) event.preventDefault();
  else lastSubmitTime = event.timeStamp;
});
// On a fast server the second click lands on the next page, where it must not submit an unseen form.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")?.type === "submit") event.preventDefault();
});
