// Point handles on an SVG image, moved by dragging or with the arrow keys, and a box selector made of two handles.
import { appendShape } from "../svg.js";

const DIRECTION_BY_KEY = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const getImageSize = (svg) => [Number(svg.dataset.width), Number(svg.dataset.height)];
const clampToImage = (svg, point) => point.map((value, axis) => Math.min(Math.max(value, 0), getImageSize(svg)[axis]));

/** Return a pointer event's [x, y] in image pixels, clamped to the image. */
function getPointerPosition(svg, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
  return clampToImage(svg, [x, y]);
}

/**
 * Add a handle to `group` at `point` ([x, y] in image pixels), and return `{ element, setPosition }`.
 * `onMove` receives the new point whenever the user moves the handle.
 */
export function createHandle(group, name, point, onMove) {
  const svg = group.ownerSVGElement;
  const element = appendShape(group, "circle", { class: "handle", r: 9, tabindex: 0, role: "button", "aria-label": `${name}: drag it, or use the arrow keys` });
  const setPosition = (newPoint) => ([element.cx.baseVal.value, element.cy.baseVal.value] = point = newPoint);
  element.addEventListener("pointerdown", (event) => {
    event.stopPropagation(); // prevents the viewer from panning
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && onMove(setPosition(getPointerPosition(svg, event))));
  element.addEventListener("keydown", (event) => {
    if (!DIRECTION_BY_KEY[event.key]) return;
    event.preventDefault();
    event.stopPropagation();
    const stepPx = (event.shiftKey ? 12 : 1) / svg.getScreenCTM().a;
    onMove(setPosition(clampToImage(svg, point.map((value, axis) => value + stepPx * DIRECTION_BY_KEY[event.key][axis]))));
  });
  setPosition(point);
  return { element, setPosition };
}

/**
 * Let the user draw a box by dragging, or with the arrow keys and Enter.
 * Resolve to [x0, y0, x1, y1] in fractions of the image size, or to undefined if it is canceled or 2 px or less on a side.
 */
export function promptForBox(group, signal) {
  const svg = group.ownerSVGElement;
  const { x, y, width, height } = svg.viewBox.baseVal;
  const corners = [[x + 0.4 * width, y + 0.4 * height], [x + 0.6 * width, y + 0.6 * height]];
  const getBounds = () => [Math.min, Math.max].flatMap((extremum) => [0, 1].map((axis) => extremum(corners[0][axis], corners[1][axis])));
  const rectangle = appendShape(group, "rect", {});
  const handles = ["First corner", "Second corner"].map((name, index) => createHandle(group, name, corners[index], (newPoint) => moveCorner(index, newPoint)));

  /** Move the corner at `index` to `newPoint`, and resize the rectangle. */
  function moveCorner(index, newPoint) {
    handles[index].setPosition((corners[index] = newPoint));
    const [x0, y0, x1, y1] = getBounds();
    Object.entries({ x: x0, y: y0, width: x1 - x0, height: y1 - y0 }).forEach(([name, value]) => rectangle.setAttribute(name, value));
  }

  moveCorner(0, corners[0]);
  handles[0].element.focus({ preventScroll: true });
  svg.classList.add("boxing");
  return new Promise((resolve) => {
    const listenerController = new AbortController();
    const addListener = (target, type, listener) => target.addEventListener(type, listener, { capture: true, signal: listenerController.signal });
    const finishPrompt = (isConfirmed) => {
      listenerController.abort();
      group.replaceChildren();
      svg.classList.remove("boxing");
      const [x0, y0, x1, y1] = getBounds();
      resolve(isConfirmed && x1 - x0 > 2 && y1 - y0 > 2 ? getBounds().map((edge, index) => Number((edge / getImageSize(svg)[index % 2]).toFixed(4))) : undefined);
    };
    let isDragging = false;
    addListener(svg, "pointerdown", (event) => {
      event.stopPropagation();
      svg.setPointerCapture(event.pointerId);
      isDragging = true;
      [0, 1].forEach((index) => moveCorner(index, getPointerPosition(svg, event)));
    });
    addListener(svg, "pointermove", (event) => isDragging && moveCorner(1, getPointerPosition(svg, event)));
    addListener(svg, "pointerup", () => isDragging && finishPrompt(true));
    addListener(document, "keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "Escape") return;
      event.preventDefault();
      finishPrompt(event.key === "Enter");
    });
    addListener(signal, "abort", () => finishPrompt(false));
  });
}
