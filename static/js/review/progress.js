// Keeps the review page up to date while its report is being measured or screened.
const POLL_INTERVAL_MS = 1000;
const IDLE_TIMEOUT_MS = 1500; // a reload during typing would turn the next keys into shortcuts
const FOCUS_STORAGE_KEY = "desk-focused-field";
const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

/** Focus the field of `form` that had focus before the last automatic reload. */
function restoreFocus(form) {
  const field = form.elements[sessionStorage.getItem(FOCUS_STORAGE_KEY)];
  sessionStorage.removeItem(FOCUS_STORAGE_KEY);
  field?.closest?.("details")?.setAttribute("open", "");
  field?.focus?.();
  if (field?.selectionStart != null) field.selectionStart = field.value.length;
}

/** Resolve to the report's progress JSON. A deleted report has the version "deleted". */
async function fetchProgress(url) {
  const response = await fetch(url);
  return response.status === 404 ? { version: "deleted" } : response.json();
}

/**
 * Poll until no task is pending, calling `onScreened` with the saved blur boxes once they exist.
 * If the report's version changes, reload the page once `isBusy()` is false and the reviewer is idle.
 */
export async function pollProgress(form, { onScreened, isBusy }) {
  restoreFocus(form);
  let [lastInputTime, isPending] = [-Infinity, Boolean(form.dataset.progress)];
  for (const type of ["keydown", "pointerdown"]) addEventListener(type, ({ timeStamp }) => (lastInputTime = timeStamp), { capture: true });
  while (isPending) {
    await sleep(POLL_INTERVAL_MS);
    const progress = await fetchProgress(form.dataset.progress).catch(() => null);
    if (!progress) continue;
    if (progress.version === form.dataset.version) {
      if (progress.blurs) onScreened(progress.blurs);
      isPending = progress.pending_tasks.length > 0;
    } else if (!isBusy() && performance.now() - lastInputTime > IDLE_TIMEOUT_MS) {
      sessionStorage.setItem(FOCUS_STORAGE_KEY, document.activeElement.name ?? "");
      return location.replace(form.action);
    }
  }
}
