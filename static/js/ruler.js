// Measures the distance between two points tapped on the photo or on the rectified view.
import { drawPins } from "./svg.js";

let endpoints = [];

/** Fetch and display the distance and endpoints for `query`: `places` in plane coordinates, `pixels` in photo pixels. */
async function measureDistance(query) {
  const form = document.querySelector("#ruler");
  try {
    const payload = await (await fetch(`${form.action}?${new URLSearchParams(query)}`)).json();
    endpoints = payload.places ?? [];
    form.elements.distance.value = payload.text;
    form.elements.places.value = endpoints.map((endpoint) => endpoint.map((value) => value.toFixed(2))).join(" ");
    const { left, top, scale } = getRectifiedTransform();
    drawPins(document.querySelector(".flat .pins"), endpoints.map(([x, y]) => [left + x * scale, top + y * scale]));
    drawPins(document.querySelector(".picture:not(.flat) .pins"), payload.pixels ?? []);
  } catch {
    form.elements.distance.value = "The server did not answer. Reload the page and try again.";
  }
}

/** Return the offset and scale that map plane coordinates to pixels of the rectified view. */
function getRectifiedTransform() {
  const { dataset } = document.querySelector(".flat");
  return { left: Number(dataset.left), top: Number(dataset.top), scale: Number(dataset.scale) };
}

document.addEventListener("picture:tap", ({ target, detail: { x, y } }) => {
  if (!document.querySelector("#ruler")) return;
  const previousEndpoints = endpoints.length === 1 ? endpoints : [];
  const { left, top, scale } = getRectifiedTransform();
  if (target.matches(".flat")) measureDistance({ places: [...previousEndpoints, [(x - left) / scale, (y - top) / scale]].join(" ") });
  else measureDistance({ places: previousEndpoints.join(" "), pixels: `${x},${y}` });
});

document.addEventListener("submit", (event) => {
  if (event.target.id !== "ruler") return;
  event.preventDefault();
  measureDistance({ places: event.target.elements.places.value });
});
