// Drawing helpers for the SVG overlay of an image.
/** Append an SVG `tag` element with `attributes` to `parent`, and return it. */
export function appendShape(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Append a point marker labeled `text` at (`x`, `y`), in the SVG's coordinates. */
export function drawPin(parent, x, y, text) {
  appendShape(parent, "path", { class: "pin", d: `M${x},${y}h0` });
  appendShape(parent, "text", { class: "main side1", x, y, dx: "0.6em" }).textContent = text;
}

/** Replace the content of `parent` with numbered pins at `points`, joined by a polyline, or a polygon if `isClosed`. */
export function drawPins(parent, points, isClosed = false) {
  parent.replaceChildren();
  if (points.length > 1) appendShape(parent, "path", { d: `M${points.join(" ")}${isClosed ? "Z" : ""}` });
  points.forEach(([x, y], index) => drawPin(parent, x, y, index + 1));
}
