// 3D annotator with two steps: select a vehicle, then set the water depth on it.
import { shouldIgnoreShortcut } from "./keyboard-shortcuts.js";
import { createVehicleRenderer } from "./vehicle-scene.js";

const DEPTH_STEP_CM_BY_KEY = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 };
const AZIMUTH_STEP_DEGREES_BY_KEY = { ",": -5, ".": 5 };

/** Set up the annotator in `section`, and return `{ start }`. `onDepthChange` receives the depth in cm, as a string. */
export function createAnnotator(section, onDepthChange) {
  const getElement = (selector) => section.querySelector(selector);
  const [depthSlider, azimuthSlider, elevationSlider, canvas, errorElement] = ["#water", "#azimuth", "#elevation", "canvas", ".notice"].map(getElement);
  const bodyRadios = [...section.querySelectorAll("[name=reference]")];
  let renderer;
  try {
    renderer = createVehicleRenderer(canvas);
  } catch {
    errorElement.textContent = "This browser can't draw in 3D.";
  }

  /** Update the depth label and render the scene from the sliders' values. */
  function renderScene() {
    getElement("output").textContent = depthSlider.ariaValueText = `${depthSlider.value} cm`;
    renderer?.render(depthSlider.value / 100, Number(azimuthSlider.value), Number(elevationSlider.value));
  }

  /** Show and focus the depth step if `isDepthStep`, or else the vehicle step. */
  function showStep(isDepthStep) {
    [getElement("#step-vehicle").hidden, getElement("#step-water").hidden] = [isDepthStep, !isDepthStep];
    (isDepthStep ? depthSlider : bodyRadios.find((radio) => radio.checked) ?? bodyRadios[0]).focus({ preventScroll: true });
  }

  /** Switch to the depth step, then fetch and render the mesh of the selected body type and size. */
  async function loadVehicle() {
    const [bodyRadio, sizeRadio] = [getElement("[name=reference]:checked"), getElement("[name=size]:checked")];
    const heightsCm = bodyRadio.dataset.heights.trim().split(" ");
    section.querySelectorAll("[name=size] + span").forEach((label, index) => (label.textContent = `${heightsCm[index]} cm tall`));
    depthSlider.max = Number(heightsCm[2]) + 20;
    showStep(true);
    renderScene();
    try {
      const mesh = await (await fetch(section.dataset.meshes.replace("BODY", bodyRadio.value).replace("SIZE", sizeRadio.value))).json();
      if (bodyRadio.checked && sizeRadio.checked) await renderer?.setVehicle(mesh);
      if (renderer) errorElement.textContent = "";
    } catch {
      errorElement.textContent = "The vehicle could not be fetched.";
    }
    renderScene();
  }

  /** Add `deltaCm` to the depth, render it and call `onDepthChange`. */
  function adjustDepth(deltaCm) {
    depthSlider.value = Number(depthSlider.value) + deltaCm;
    renderScene();
    onDepthChange(depthSlider.value);
  }

  function orbitCamera(azimuthDeltaDegrees, elevationDeltaDegrees = 0) {
    azimuthSlider.value = (Number(azimuthSlider.value) + azimuthDeltaDegrees + 360) % 360;
    elevationSlider.value = Number(elevationSlider.value) + elevationDeltaDegrees;
    renderScene();
  }

  // Arrow keys on a radio button click it too, and must not end the step.
  for (const bodyRadio of bodyRadios) bodyRadio.addEventListener("click", ({ detail, pointerType }) => (detail || pointerType) && loadVehicle());
  getElement("[role=radiogroup]").addEventListener("change", loadVehicle);
  getElement("#other-vehicle").addEventListener("click", () => showStep(false));
  depthSlider.addEventListener("input", () => adjustDepth(0));
  for (const slider of [azimuthSlider, elevationSlider]) slider.addEventListener("input", renderScene);
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => canvas.hasPointerCapture(event.pointerId) && orbitCamera(-event.movementX, event.movementY / 2));
  new ResizeObserver(renderScene).observe(canvas);
  document.addEventListener("keydown", (event) => {
    if (section.hidden || shouldIgnoreShortcut(event) || document.querySelector("#rejecting[open]")) return;
    const { key, target } = event;
    const selectedRadio = bodyRadios[key - 1] ?? (["Enter", " "].includes(key) && bodyRadios.includes(target) && target);
    if (selectedRadio) {
      selectedRadio.checked = true;
      loadVehicle();
    } else if (getElement("#step-water").hidden) return;
    else if (key === "0") showStep(false);
    else if (AZIMUTH_STEP_DEGREES_BY_KEY[key]) orbitCamera(AZIMUTH_STEP_DEGREES_BY_KEY[key]);
    else if (DEPTH_STEP_CM_BY_KEY[key] && [depthSlider, document.body].includes(target)) adjustDepth(DEPTH_STEP_CM_BY_KEY[key]);
    else return;
    event.preventDefault();
  }, { capture: true });

  return {
    /** Reset the sliders to `pose` (`{ azimuth, elevation }` in degrees) and `depthCm`, or to their defaults. */
    start(pose, depthCm) {
      azimuthSlider.value = pose?.azimuth ?? section.dataset.azimuth;
      elevationSlider.value = pose?.elevation ?? section.dataset.elevation;
      depthSlider.value = depthCm ?? 0;
      if (bodyRadios.some((bodyRadio) => bodyRadio.checked)) loadVehicle();
      else showStep(false);
    },
  };
}
