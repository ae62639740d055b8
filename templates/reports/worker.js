{% load static %}// Service worker: caches the report page for offline use, and flushes the outbox on background sync.
importScripts("{% static 'js/report/outbox.js' %}");

const REPORT_PAGE_URL = "{% url 'report' %}";
const OFFLINE_PAGE_URL = "{% url 'offline_page' %}";
const SCRIPT_PATHS = ["outbox", "form", "exif", "draft", "resize-image", "time-fields", "location", "local-reports", "offline"].map((name) => `js/report/${name}.js`);
const ASSET_URLS = ["css/base.css", "css/public.css", "logo.svg", "js/time-zone.js", ...SCRIPT_PATHS].map((name) => "{% get_static_prefix %}" + name);
const NETWORK_TIMEOUT_MS = 2500;
const openCache = () => caches.open("report page");

addEventListener("install", (event) => event.waitUntil(openCache().then((cache) => cache.addAll([REPORT_PAGE_URL, OFFLINE_PAGE_URL, ...ASSET_URLS])).then(skipWaiting)));
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("sync", (event) => {
  // A rejection makes the browser try again later.
  event.waitUntil(outbox.flush().then((retryDelayMs) => retryDelayMs && Promise.reject(new Error("The outbox still has pending records"))));
});

addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  if (event.request.method !== "GET" || origin !== location.origin) return;
  if (pathname === REPORT_PAGE_URL || ASSET_URLS.includes(pathname)) event.respondWith(fetchWithCache(event, pathname));
  else if (event.request.mode === "navigate") event.respondWith(fetch(event.request).catch(() => caches.match(OFFLINE_PAGE_URL, { ignoreVary: true })));
});

/**
 * Resolve to a response for `path`, and update the cache from the network.
 * The page is network-first, with a timeout of NETWORK_TIMEOUT_MS. Assets are stale-while-revalidate.
 */
async function fetchWithCache(event, path) {
  const cache = await openCache();
  const networkResponse = fetch(event.request).then(async (response) => {
    if (response.ok) await cache.put(path, response.clone());
    if (response.ok && path === REPORT_PAGE_URL) cache.add(OFFLINE_PAGE_URL).catch(() => {}); // refresh it in the current language
    return response;
  });
  const cachedResponse = await cache.match(path, { ignoreVary: true });
  if (!cachedResponse) return networkResponse;
  const responseWithFallback = networkResponse.then((response) => (response.ok ? response : cachedResponse), () => cachedResponse);
  event.waitUntil(responseWithFallback);
  // Wait for the network only for the page, because its content depends on the selected language.
  return path === REPORT_PAGE_URL ? Promise.race([responseWithFallback, new Promise((resolve) => setTimeout(resolve, NETWORK_TIMEOUT_MS, cachedResponse))]) : cachedResponse;
}
