// Polls for a report's result with exponential backoff, and inserts it without a reload, so that form input is preserved.
import "./time-fields.js";
import "./location.js";

const result = document.querySelector("#result");
for (let pollIntervalMs = 700; "measuring" in result.dataset; pollIntervalMs = Math.min(1.3 * pollIntervalMs, 30_000)) {
  await new Promise((resolve) => setTimeout(resolve, pollIntervalMs));
  try {
    if ((await fetch("?waiting")).status === 204) continue;
    const response = await fetch(location.pathname);
    if (response.status === 404) break;
    const freshPage = new DOMParser().parseFromString(await response.text(), "text/html");
    const freshResult = freshPage.querySelector("#result");
    if ("measuring" in freshResult.dataset) continue;
    result.replaceChildren(...freshResult.children);
    document.querySelector("#review").replaceWith(freshPage.querySelector("#review"));
    delete result.dataset.measuring;
  } catch {
    // Network error: retry at the next poll.
  }
}
