// Edits the area of a flood alert rule.
import { createAreaEditor } from "./polygon-editor.js";
import { createMap } from "./base-map.js";

const map = await createMap(document.querySelector("#map"));
const field = document.querySelector("[name=area]");
const { polygon, finishDrawing } = createAreaEditor(map, field, () => {});
if (field.value) map.fitBounds(polygon.getBounds(), { padding: [30, 30] });
field.form.addEventListener("submit", finishDrawing);
