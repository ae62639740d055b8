// Location picker: a map on which a click, or Enter, sets a marker.
import { createMap } from "./base-map.js";

const MIN_SELECTION_ZOOM = 14;
const ZOOM_STEP = 4;

/**
 * Create a location picker in `container` that calls `onSelect(latitude, longitude)`. Resolve to `{ show }`.
 * Below MIN_SELECTION_ZOOM a tap is too imprecise, so it zooms in and calls `onZoomIn` instead.
 */
export async function pinMap(container, onSelect, onZoomIn) {
  const map = await createMap(container);
  const marker = L.circleMarker([0, 0], { radius: 9, color: "#fff", fillColor: "#b42318", fillOpacity: 1, interactive: false });

  function selectLocation(latLng) {
    if (map.getZoom() >= MIN_SELECTION_ZOOM) return onSelect(latLng.wrap().lat, latLng.wrap().lng);
    map.setView(latLng, map.getZoom() + ZOOM_STEP, { animate: false });
    onZoomIn();
  }

  map.on("click", ({ latlng }) => selectLocation(latlng));
  map.on("keydown", ({ originalEvent: { key, target } }) => key === "Enter" && target === container && selectLocation(map.getCenter()));
  return {
    /** Move the marker to `latLng`, or remove it if `latLng` is falsy. If `zoom` is truthy, center the map on it. */
    show(latLng, zoom) {
      map.invalidateSize();
      if (!latLng) return marker.remove();
      marker.setLatLng(latLng).addTo(map);
      if (zoom) map.setView(latLng, zoom);
    },
  };
}
