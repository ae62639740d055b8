// Lists the reports made on this device, and retries pending uploads.
const section = document.querySelector("#mine");
const outcome = document.querySelector("#outcome");
let retryTimer;

const DATE_FORMAT_OPTIONS = { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" };

/** Format `time` in the device's time zone, and name that zone. */
export const formatDateTime = (time) => new Date(time).toLocaleString(document.documentElement.lang, DATE_FORMAT_OPTIONS);

/** Render the list of this device's reports, and dispatch "outbox:shown" with all outbox records. */
export async function showMine() {
  const records = await outbox.all();
  const reports = records.filter((record) => !record.isDiscarded);
  if (reports.some((report) => !report.link) && section.previousElementSibling !== outcome) outcome.after(section); // above the form
  section.hidden = !reports.length;
  section.querySelector("ul").replaceChildren(...reports.map(createListItem));
  document.dispatchEvent(new CustomEvent("outbox:shown", { detail: records }));
}

/** Return a list item with the time, upload status and discard button of `report`. */
function createListItem(report) {
  const { token, madeAt, link, error } = report;
  const item = section.querySelector("template").content.cloneNode(true);
  const [linkElement, badge, discardButton, errorElement] = item.querySelector("li").children;
  linkElement.textContent = formatDateTime(madeAt);
  if (link) linkElement.href = link;
  badge.textContent = section.dataset[link ? "sent" : error ? "refused" : "waiting"];
  if (!link) badge.classList.add(error ? "refused" : "unsure");
  Object.assign(discardButton, { hidden: Boolean(link), onclick: () => (error ? outbox.forget(token).then(showMine) : confirmDiscard(report)) });
  Object.assign(errorElement, { hidden: !error, textContent: error ?? "" });
  return item;
}

/** Discard the unsent `report` if the user confirms. */
async function confirmDiscard(report) {
  if (!confirm(section.dataset.discardQuestion)) return;
  const discardPromise = outbox.discard(report);
  await showMine();
  await discardPromise;
  await flushOutbox();
}

/** Upload pending reports and render the list. If any remain, schedule a retry and register a background sync. */
export async function flushOutbox() {
  const retryDelayMs = await outbox.flush();
  clearTimeout(retryTimer);
  if (retryDelayMs) {
    retryTimer = setTimeout(flushOutbox, retryDelayMs);
    navigator.serviceWorker?.ready.then((registration) => registration.sync?.register("outbox")).catch(() => {});
  }
  await showMine();
}

addEventListener("online", flushOutbox);
addEventListener("pageshow", flushOutbox);
document.addEventListener("visibilitychange", () => document.hidden || flushOutbox());
showMine();
