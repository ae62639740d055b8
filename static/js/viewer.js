// Zooms and pans a photo and its overlay by changing their SVG's viewBox. Dispatches "picture:tap" with image coordinates.
const MAX_ZOOM = 24;
const TAP_TOLERANCE_PX = 6;
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

/** Add mouse, touch and keyboard controls for zooming and panning to the `viewer` element. */
function initializeViewer(viewer) {
  const svg = viewer.querySelector(".picture");
  const viewBox = svg.viewBox.baseVal;
  const imageSize = { width: viewBox.width, height: viewBox.height };
  const pointers = new Map();
  const getImagePxPerScreenPx = () => 1 / svg.getScreenCTM().a;
  const toImagePoint = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

  /** Move the viewBox by (`dx`, `dy`) image pixels, clamped to the image. */
  function panBy(dx, dy) {
    viewBox.x = clamp(viewBox.x + dx, 0, imageSize.width - viewBox.width);
    viewBox.y = clamp(viewBox.y + dy, 0, imageSize.height - viewBox.height);
  }

  /** Update the --screen-px CSS property, which keeps labels at a constant size on screen. */
  function rescaleLabels() {
    svg.style.setProperty("--screen-px", `${getImagePxPerScreenPx()}px`);
    svg.classList.add("scaled");
  }

  /** Multiply the zoom level by `factor`, keeping the image point `anchor` fixed. A factor of 0 resets the zoom. */
  function zoomBy(factor, anchor = { x: viewBox.x + viewBox.width / 2, y: viewBox.y + viewBox.height / 2 }) {
    const zoomLevel = clamp((factor * imageSize.width) / viewBox.width, 1, MAX_ZOOM);
    const viewBoxScale = imageSize.width / zoomLevel / viewBox.width;
    viewBox.width = imageSize.width / zoomLevel;
    viewBox.height = imageSize.height / zoomLevel;
    panBy((anchor.x - viewBox.x) * (1 - viewBoxScale), (anchor.y - viewBox.y) * (1 - viewBoxScale));
    svg.classList.toggle("zoomed", zoomLevel > 1);
    rescaleLabels();
  }

  /** Zoom in from the full view and center on a box, in image pixels. */
  function zoomToBox([x0, y0, x1, y1]) {
    zoomBy(0.85 * Math.min(imageSize.width / (x1 - x0), imageSize.height / (y1 - y0)));
    panBy((x0 + x1 - viewBox.width) / 2 - viewBox.x, (y0 + y1 - viewBox.height) / 2 - viewBox.y);
  }

  for (const text of svg.querySelectorAll("[data-most]")) text.style.setProperty("--most", `${text.dataset.most}px`);
  if (viewer.dataset.focus) zoomToBox(viewer.dataset.focus.split(" ").map(Number));
  svg.addEventListener("picture:focus", ({ detail: box }) => {
    zoomBy(0);
    if (box) zoomToBox(box);
  });
  svg.style.aspectRatio = `${imageSize.width} / ${imageSize.height}`;
  new ResizeObserver(rescaleLabels).observe(viewer);
  for (const button of viewer.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => zoomBy(Number(button.dataset.zoom)));
  }
  svg.addEventListener("dblclick", (event) => zoomBy(2, toImagePoint(event.clientX, event.clientY)));
  svg.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !svg.classList.contains("zoomed")) return; // when not zoomed, the wheel scrolls the page
    event.preventDefault();
    zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 100), toImagePoint(event.clientX, event.clientY));
  });
  svg.addEventListener("keydown", (event) => {
    const factor = { "+": 1.6, "=": 1.6, "-": 0.625, 0: 0 }[event.key];
    const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (event.ctrlKey || event.metaKey || (factor === undefined && !direction)) return;
    event.preventDefault();
    if (direction) panBy((direction[0] * viewBox.width) / 10, (direction[1] * viewBox.height) / 10);
    else zoomBy(factor);
  });

  let pointerDownEvent = null;
  svg.addEventListener("click", (event) => {
    const { x, y } = toImagePoint(event.clientX, event.clientY);
    const wasDragged = !pointerDownEvent || Math.hypot(event.clientX - pointerDownEvent.clientX, event.clientY - pointerDownEvent.clientY) > TAP_TOLERANCE_PX;
    if (wasDragged || x < 0 || y < 0 || x > imageSize.width || y > imageSize.height) return;
    svg.dispatchEvent(new CustomEvent("picture:tap", { bubbles: true, detail: { x, y } }));
  });
  svg.addEventListener("pointerdown", (event) => {
    pointerDownEvent = pointers.size ? null : event;
    svg.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  });
  svg.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  svg.addEventListener("pointermove", (event) => {
    const previousPosition = pointers.get(event.pointerId);
    if (!previousPosition) return;
    const currentPosition = { x: event.clientX, y: event.clientY };
    const otherPointer = [...pointers.values()].find((pointer) => pointer !== previousPosition);
    const getPinchDistance = (position) => Math.max(Math.hypot(position.x - otherPointer.x, position.y - otherPointer.y), 1);
    if (otherPointer) zoomBy(getPinchDistance(currentPosition) / getPinchDistance(previousPosition), toImagePoint(otherPointer.x, otherPointer.y));
    else panBy((previousPosition.x - currentPosition.x) * getImagePxPerScreenPx(), (previousPosition.y - currentPosition.y) * getImagePxPerScreenPx());
    pointers.set(event.pointerId, currentPosition);
  });
}

const initializedViewers = new WeakSet();
/** Initialize each viewer in the document that is not yet initialized. */
function initializeNewViewers() {
  for (const viewer of document.querySelectorAll(".viewer")) {
    if (!initializedViewers.has(viewer)) initializeViewer(viewer);
    initializedViewers.add(viewer);
  }
}
initializeNewViewers();
document.addEventListener("htmx:load", initializeNewViewers);
