// Sends the browser's time zone to the server. A town with no configured zone adopts that of the first staff browser.
const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
for (const field of document.querySelectorAll("[data-time-zone]")) field.value = timeZone;
if (!document.body.classList.contains("public")) document.cookie = `time_zone=${encodeURIComponent(timeZone)}; path=/; SameSite=Lax`;
