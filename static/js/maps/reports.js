// Draws the report clusters in the viewport of the public and staff maps, and refreshes them periodically.
import { createMap } from "./base-map.js";

const MAX_POPUP_REPORT_COUNT = 5;
const FADE_DURATION_HOURS = 24;
const container = document.querySelector("#map");
const form = document.querySelector("#filter");
const statusElement = document.querySelector("#map-status");
const config = container.dataset;
const map = await createMap(container);
const markers = L.layerGroup().addTo(map);
const toLatLngBounds = ([west, south, east, north]) => L.latLngBounds([south, west], [north, east]);
/** Return URLSearchParams of the filter form and `extraParameters`, without blank values. */
const buildQuery = (extraParameters) => new URLSearchParams([...new FormData(form), ...Object.entries(extraParameters ?? {})].filter(([, value]) => value !== ""));
let [latestRequestId, renderedClustersJson] = [0, ""];

/** Return the [latitude, longitude] of a cluster in the visible copy of the world. */
const getMarkerPosition = ({ latitude, longitude }) => [latitude, longitude + 360 * Math.round((map.getCenter().lng - longitude) / 360)];

/** Return a Leaflet marker for `cluster`, sized by report count, colored by depth and faded by age. */
function createMarker(cluster) {
  const { count, shade: severityLevel, hours_old: ageHours, unreviewed } = cluster;
  const sizePx = count > 1 ? 30 + 5 * Math.log10(count) : 26;
  const iconElement = Object.assign(document.createElement("span"), { className: `dot shade${severityLevel}${unreviewed ? " unreviewed" : ""}` });
  iconElement.style.setProperty("--fresh", `${100 - 70 * Math.min(Math.max(ageHours, 0) / FADE_DURATION_HOURS, 1) ** 0.7}%`);
  if (count > 1) iconElement.append(Object.assign(document.createElement("b"), { textContent: count > 999 ? `${Math.round(count / 1000)}k` : count }));
  const depth = document.querySelector(`.legend .shade${severityLevel}`).parentElement.textContent.trim();
  const qualifiers = [cluster.is_lower_bound && "lower-bound", cluster.is_uncertain && "uncertain"].filter(Boolean);
  const getLegendTexts = (tag) => qualifiers.map((name) => document.querySelector(`#legend-${name} ${tag}`).textContent);
  if (qualifiers.length) iconElement.append(Object.assign(document.createElement("i"), { textContent: getLegendTexts("i").join("") }));
  const qualifiedDepth = [depth, ...getLegendTexts("span")].join(", ");
  const title = [count > 1 ? config.many.replace("{n}", count) : config.one, qualifiedDepth, unreviewed ? config.unreviewed : ""].join(" ").trim();
  const marker = L.marker(getMarkerPosition(cluster), { icon: L.divIcon({ html: iconElement, className: "", iconSize: [sizePx, sizePx] }), title, zIndexOffset: 100 * severityLevel });
  const openCluster = () => (count <= MAX_POPUP_REPORT_COUNT || map.getZoom() >= 16 ? showReportPopup(cluster, marker.getLatLng()) : map.setView(marker.getLatLng(), map.getZoom() + 2));
  marker.on("add", () => (marker.getElement().ariaLabel = title));
  return marker.on("click", openCluster).on("keydown", ({ originalEvent: { key } }) => key === "Enter" && openCluster());
}

/** Fetch the list of reports in a cluster's `bbox` and show it in a popup at `latLng`. */
async function showReportPopup({ bbox }, latLng) {
  const response = await fetch(`${config.list}?${buildQuery({ bbox, popup: 1 })}`).catch(() => null);
  if (!response?.ok) return (statusElement.textContent = config.failed);
  const content = Object.assign(document.createElement("div"), { innerHTML: await response.text(), tabIndex: -1 });
  L.popup({ minWidth: 220, maxWidth: 220, autoPanPaddingTopLeft: [48, 8], maxHeight: 0.7 * container.clientHeight }).setLatLng(latLng).setContent(content).openOn(map);
  for (const button of container.querySelectorAll(".leaflet-popup-close-button")) button.ariaLabel = config.closePopup;
  content.focus({ preventScroll: true });
}

/** Write the viewport and filters to the URL and links, then fetch and draw the clusters. Ignore stale responses. */
async function refreshClusters() {
  const requestId = (latestRequestId += 1);
  const viewQuery = buildQuery({ bbox: map.getBounds().toBBoxString().split(",").map((edge) => Number(edge).toFixed(5)) });
  history.replaceState(null, "", `?${viewQuery}`);
  for (const link of document.querySelectorAll("[data-filtered]")) link.search = buildQuery();
  for (const link of document.querySelectorAll("[data-preference]")) {
    const parameters = new URLSearchParams(link.search);
    parameters.set("next", location.pathname + location.search);
    link.search = parameters;
  }
  try {
    const response = await fetch(`${config.clusters}?${buildQuery({ bbox: map.getBounds().pad(0.1).toBBoxString(), zoom: map.getZoom() })}`);
    const { clusters } = await response.json();
    if (requestId !== latestRequestId) return;
    const visibleClusters = clusters.filter((cluster) => map.getBounds().contains(getMarkerPosition(cluster))); // the request had a margin
    const count = visibleClusters.reduce((sum, cluster) => sum + cluster.count, 0);
    const statusText = count ? config.count.replace("{n}", count.toLocaleString(document.documentElement.lang)) : config.none;
    if (statusElement.textContent !== statusText) statusElement.textContent = statusText;
    if (renderedClustersJson === (renderedClustersJson = JSON.stringify(clusters))) return; // a redraw would remove the focused marker
    markers.clearLayers();
    for (const cluster of clusters) markers.addLayer(createMarker(cluster));
  } catch {
    if (requestId === latestRequestId) statusElement.textContent = config.failed;
  }
}

if (config.opening) map.fitBounds(toLatLngBounds(config.opening.split(",").map(Number)), { animate: false, ...(location.search.includes("bbox") ? { padding: [-2, -2] } : { maxZoom: 15, padding: [40, 40] }) });
if (form.elements.area) (await import("./polygon-editor.js")).createAreaEditor(map, form.elements.area, refreshClusters);
map.on("moveend", refreshClusters);
form.addEventListener("change", refreshClusters);
form.querySelector("[type=submit]").hidden = true;
setInterval(() => document.hidden || refreshClusters(), 1000 * config.refreshSeconds);
refreshClusters();
