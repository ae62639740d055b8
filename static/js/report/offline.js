// The service worker serves this page at the URL that it could not fetch, so a reload fetches that URL.
const POLL_INTERVAL_MS = 3000;

/** Reload if the server answers. The `online` event alone can fire before requests succeed. */
async function reloadIfReachable() {
  const response = await fetch("/healthz", { cache: "no-store" }).catch(() => null);
  if (response?.ok) location.reload();
}

addEventListener("online", reloadIfReachable);
setInterval(reloadIfReachable, POLL_INTERVAL_MS);
