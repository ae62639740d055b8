// Leaflet base map. A coordinate grid, coastlines and the operator's outlines lie under the tiles, as a fallback for missing ones.
const GRID_STEPS_DEGREES = [30, 10, 5, 2, 1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002];
const MAX_COASTLINE_ZOOM = 7;
const getVendorUrl = (name) => new URL(`../../vendor/${name}`, import.meta.url).href;

/** Add a `tag` element with `attributes` to the document head, and resolve when it has loaded. */
function loadResource(tag, attributes) {
  return new Promise((onload, onerror) => document.head.prepend(Object.assign(document.createElement(tag), attributes, { onload, onerror })));
}

/** Load Leaflet and resolve to a map in `container`, configured by that element's data attributes. */
export async function createMap(container) {
  await Promise.all([
    loadResource("link", { rel: "stylesheet", href: getVendorUrl("leaflet/leaflet.css") }),
    loadResource("script", { src: getVendorUrl("leaflet/leaflet.js") }),
  ]);
  const { tileUrl, tileCredit, view = "25,0,2", units, zoomIn, zoomOut, outlines } = container.dataset;
  const [latitude, longitude, zoom] = view.split(",").map(Number);
  const map = L.map(container, { zoomControl: false, minZoom: 1, maxZoom: 19, worldCopyJump: true }).setView([latitude, longitude], zoom);
  map.attributionControl.setPrefix(false);
  L.control.zoom({ zoomInTitle: zoomIn, zoomOutTitle: zoomOut }).addTo(map);
  L.control.scale({ metric: units !== "ft", imperial: units === "ft" }).addTo(map);
  map.createPane("ground").style.zIndex = 150;
  drawGrid(map);
  if (tileUrl) {
    const attribution = Object.assign(document.createElement("span"), { textContent: tileCredit }).innerHTML;
    // OpenStreetMap refuses requests without a Referer, and the web app's referrer policy sends none.
    const tiles = L.tileLayer(tileUrl, { attribution, maxZoom: 19, referrerPolicy: "strict-origin" }).addTo(map);
    tiles.once("tileerror", () => drawOutlines(map, outlines));
  } else drawOutlines(map, outlines);
  return map;
}

/** Add a layer of labeled latitude and longitude lines to `map`. */
function drawGrid(map) {
  const Grid = L.GridLayer.extend({
    createTile({ x, y, z }) {
      const tile = Object.assign(document.createElement("canvas"), { width: 256, height: 256 });
      const context = Object.assign(tile.getContext("2d"), { font: "11px sans-serif" });
      const tileOrigin = L.point(x, y).multiplyBy(256);
      const [northWest, southEast] = [-70, 326].map((offsetPx) => map.unproject(tileOrigin.add([offsetPx, offsetPx]), z));
      const step = GRID_STEPS_DEGREES.findLast((degrees) => degrees > 200 / 2 ** z) ?? GRID_STEPS_DEGREES[0];
      const getGridLines = (min, max) => Array.from({ length: (max - min) / step + 2 }, (_, index) => (Math.floor(min / step) + index) * step);
      for (const lat of getGridLines(southEast.lat, northWest.lat).filter((latitude) => Math.abs(latitude) < 85)) {
        for (const lng of getGridLines(northWest.lng, southEast.lng)) {
          const point = map.project([lat, lng], z).subtract(tileOrigin).round();
          context.fillStyle = "#d3dee5";
          context.fillRect(point.x, 0, 1, 256);
          context.fillRect(0, point.y, 256, 1);
          context.fillStyle = "#5d7280";
          context.fillText(`${Number(lat.toFixed(4))}, ${Number(lng.toFixed(4))}`, point.x + 4, point.y - 4);
        }
      }
      return tile;
    },
  });
  new Grid({ pane: "ground", maxZoom: 19 }).addTo(map);
}

/** Add the GeoJSON outlines at `url` to `map`, and coastlines up to MAX_COASTLINE_ZOOM. Skip a layer that fails to load. */
async function drawOutlines(map, url) {
  const style = { pane: "ground", renderer: L.canvas({ pane: "ground" }), interactive: false, color: "#7f97a6", weight: 1.2, fillOpacity: 0.06 };
  const pointToLayer = (_, latLng) => L.circleMarker(latLng, { ...style, radius: 3 });
  const fetchLayer = async (layerUrl) => L.geoJSON(await (await fetch(layerUrl)).json(), { ...style, style, pointToLayer });
  const [coastlines, operatorOutlines] = await Promise.allSettled([getVendorUrl("natural-earth/borders.json"), url].map(fetchLayer));
  operatorOutlines.value?.addTo(map);
  const toggleCoastlines = () => (map.getZoom() <= MAX_COASTLINE_ZOOM ? coastlines.value?.addTo(map) : coastlines.value?.remove());
  map.on("zoomend", toggleCoastlines);
  toggleCoastlines();
}
