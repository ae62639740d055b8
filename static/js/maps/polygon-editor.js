// Polygon editor for a Leaflet map.
/**
 * Let the user draw a polygon on `map`, stored in `field` as "lng,lat,lng,lat,...". Return `{ polygon, finishDrawing }`.
 * A click adds a vertex, and Enter adds one at the map's center. `onChange` is called when drawing ends.
 */
export function createAreaEditor(map, field, onChange) {
  const [drawButton, clearButton] = ["#draw-area", "#clear-area"].map((selector) => document.querySelector(selector));
  const coordinates = field.value ? field.value.split(",").map(Number) : [];
  let vertices = coordinates.flatMap((lng, index) => (index % 2 ? [] : [L.latLng(coordinates[index + 1], lng)]));
  let isDrawing = false;
  const polygon = L.polygon(vertices, { color: "#0b2536", weight: 2, dashArray: "6 4", fillOpacity: 0.06, interactive: false }).addTo(map);
  const vertexMarkers = L.layerGroup().addTo(map);

  /** Update the polygon, its vertex markers and the buttons. */
  function renderArea() {
    polygon.setLatLngs(vertices);
    vertexMarkers.clearLayers();
    for (const vertex of vertices) vertexMarkers.addLayer(L.circleMarker(vertex, { radius: 3, color: "#0b2536", interactive: false }));
    drawButton.textContent = isDrawing ? "Finish the area" : "Draw an area";
    clearButton.hidden = !vertices.length;
    map.getContainer().classList.toggle("drawing", isDrawing);
    map.doubleClickZoom[isDrawing ? "disable" : "enable"]();
  }

  /** Leave drawing mode and write the vertices to `field`. Fewer than three clear the area. */
  function finishDrawing() {
    isDrawing = false;
    if (vertices.length < 3) vertices = [];
    field.value = vertices.flatMap(({ lat, lng }) => [lng.toFixed(5), lat.toFixed(5)]);
    renderArea();
    onChange();
  }

  /** Append `vertex` in drawing mode, and finish at the maximum vertex count. */
  function addVertex(vertex) {
    if (!isDrawing) return;
    vertices.push(vertex);
    if (vertices.length >= drawButton.dataset.mostCorners) finishDrawing();
    renderArea();
  }

  drawButton.addEventListener("click", () => {
    if (isDrawing) return finishDrawing();
    [isDrawing, vertices] = [true, []];
    renderArea();
  });
  clearButton.addEventListener("click", () => {
    vertices = [];
    finishDrawing();
  });
  map.on("click", ({ latlng }) => addVertex(latlng));
  map.on("keydown", ({ originalEvent: { key, target } }) => key === "Enter" && target === map.getContainer() && addVertex(map.getCenter()));
  renderArea();
  return { polygon, finishDrawing };
}
