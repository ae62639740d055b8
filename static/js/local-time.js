// Formats each <time> for the reader's locale. It stays in the zone that the server rendered it in, and names that zone.
const DATE_FORMAT_OPTIONS = { day: "numeric", month: "short", year: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" };

/** Reformat each `time[data-zone]` element inside `target`. */
function localizeTimes({ target }) {
  const locale = document.documentElement.lang === "en" ? [] : document.documentElement.lang;
  for (const time of target.querySelectorAll("time[data-zone]")) {
    time.textContent = new Date(time.dateTime).toLocaleString(locale, { ...DATE_FORMAT_OPTIONS, timeZone: time.dataset.zone });
  }
}
document.addEventListener("times:new", localizeTimes);
localizeTimes({ target: document });
