// Edits a text field's list of points by clicking on an image. Once the list is complete, a click moves the nearest point.
import { drawPins } from "./svg.js";

for (const section of document.querySelectorAll("[data-corners]")) {
  const field = section.querySelector("input");
  const pinGroup = section.querySelector(".pins");
  /** Parse the field's "x,y x,y" text into [x, y] pairs, skipping invalid ones. */
  const readPoints = () => field.value.replaceAll(", ", ",").split(/[\s;]+/).map((pair) => pair.split(",").map(Number))
    .filter((point) => point.length === 2 && point.every(Number.isFinite));
  /** Return columns * rows of the form's grid, or 4 if it has none. */
  const getRequiredPointCount = () => (field.form.elements.grid?.value.match(/\d+/g) ?? [2, 2]).reduce((product, dimension) => product * dimension, 1);
  const drawPoints = () => pinGroup && drawPins(pinGroup, readPoints(), readPoints().length === 4);
  const writePoints = (points) => {
    field.value = points.join(" ");
    drawPoints();
  };

  section.addEventListener("picture:tap", ({ detail: { x, y } }) => {
    const points = readPoints();
    const distances = points.map((point) => Math.hypot(point[0] - x, point[1] - y));
    points[points.length < getRequiredPointCount() ? points.length : distances.indexOf(Math.min(...distances))] = [x.toFixed(1), y.toFixed(1)];
    writePoints(points);
  });
  section.querySelector("[data-clear]").addEventListener("click", () => writePoints([]));
  field.addEventListener("input", drawPoints);
  drawPoints();
}
