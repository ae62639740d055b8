// Previews the regions that will be blurred in the public image. A double click on a region, or Delete, removes it.
import { appendShape } from "../svg.js";
import { getImageSize } from "./handles.js";

/**
 * Draw the boxes in `field` in the SVG `group`, and return `{ addBoxes }`. Call `onChange` after each edit.
 * `field` holds a JSON array of [x0, y0, x1, y1], in fractions of the image size.
 */
export function createBlurEditor(group, field, onChange) {
  const svg = group.ownerSVGElement;
  const [imageWidth, imageHeight] = getImageSize(svg);
  const photo = Object.assign(new Image(), { src: svg.querySelector("image").href.baseVal, onload: drawBoxes });
  const readBoxes = () => JSON.parse(field.value || "[]");

  function writeBoxes(boxes) {
    field.value = JSON.stringify(boxes);
    drawBoxes();
    onChange();
  }

  /** Return a data URL of the box downsampled to 3 x 3 mean colors, which is how the server blurs it. */
  function renderBlurPreview([x0, y0, x1, y1]) {
    const canvas = Object.assign(document.createElement("canvas"), { width: 3, height: 3 });
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
    context.drawImage(photo, x0 * photo.width, y0 * photo.height, (x1 - x0) * photo.width, (y1 - y0) * photo.height, 0, 0, 3, 3);
    return canvas.toDataURL();
  }

  /** Redraw each box with its blur preview and a focusable outline. */
  function drawBoxes() {
    group.replaceChildren();
    readBoxes().forEach((box, index) => {
      const bounds = { x: box[0] * imageWidth, y: box[1] * imageHeight, width: (box[2] - box[0]) * imageWidth, height: (box[3] - box[1]) * imageHeight };
      if (photo.complete) appendShape(group, "image", { ...bounds, href: renderBlurPreview(box), preserveAspectRatio: "none" });
      const rectangle = appendShape(group, "rect", { ...bounds, tabindex: 0, role: "button", "aria-label": `Blur ${index + 1}: Delete takes it away` });
      appendShape(rectangle, "title", {}).textContent = "Double-click to take this blur away";
      const removeBox = (event) => {
        event.stopPropagation();
        writeBoxes(readBoxes().filter((_, otherIndex) => otherIndex !== index));
      };
      rectangle.addEventListener("pointerdown", (event) => event.stopPropagation());
      rectangle.addEventListener("dblclick", removeBox);
      rectangle.addEventListener("keydown", (event) => ["Delete", "Backspace"].includes(event.key) && removeBox(event));
    });
  }

  drawBoxes();
  return { addBoxes: (...boxes) => writeBoxes([...readBoxes(), ...boxes]) };
}
