// Turns clicks on a site's reference photo into marks.
import { addRow } from "./formset.js";
import { drawPin } from "./svg.js";

const getField = (row, name) => row.querySelector(`[name$="-${name}"]`);
const pinGroup = document.querySelector("#pins");
/** Return the rows of the marks formset that are not flagged for deletion. */
const getMarkRows = () => [...document.querySelectorAll("#marks .entry")].filter((row) => !getField(row, "DELETE").checked);

/** Redraw a labeled pin for each mark that has coordinates. */
function drawMarks() {
  pinGroup.replaceChildren();
  for (const row of getMarkRows()) {
    const [x, y] = [getField(row, "x").valueAsNumber, getField(row, "y").valueAsNumber];
    if (Number.isNaN(x + y)) continue;
    drawPin(pinGroup, x, y, getField(row, "value").value || "?");
  }
}

if (pinGroup) {
  document.addEventListener("picture:tap", ({ detail: { x, y } }) => {
    // Until a mark has its reading, another click moves it.
    const row = getMarkRows().find((candidate) => !getField(candidate, "value").value || !getField(candidate, "x").value) ?? addRow("marks");
    getField(row, "x").value = x.toFixed(1);
    getField(row, "y").value = y.toFixed(1);
    getField(row, "value").focus({ preventScroll: true });
    drawMarks();
  });
  document.querySelector("#marks").addEventListener("input", drawMarks);
  drawMarks();
}
