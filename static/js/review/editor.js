// Review page. Every edit is a form field, from which the server recomputes the reading and stores the reviewer's draft.
import { createBlurEditor } from "./blur-regions.js";
import { promptForBox, createHandle } from "./handles.js";
import { pollProgress } from "./progress.js";

const form = document.querySelector("#desk");
const fields = form.elements;
const getElement = (id) => document.getElementById(id);
const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
const postForm = async (url, body) => (await fetch(url, { method: "POST", body, keepalive: true })).json();
const NETWORK_ERROR_MESSAGE = "The server did not answer. Check the connection, or sign in again.";
const MIN_VIEW_DURATION_MS = 1500;
const initialDraft = JSON.parse(getElement("draft").textContent);
let [draft, handles, isSaving, isDirty, boxPromptController, annotator] = [initialDraft, {}, false, false, null, null];
let [pendingSave, isSubmitted] = [Promise.resolve(), false];
const blurEditor = getElement("add-blur") && createBlurEditor(getElement("blurs"), fields.blurs, () => applyChanges({}));
const hasCorrection = () => ["handles", "vehicle", "boxed", "value"].some((name) => fields[name].value) || fields.unit.value !== form.dataset.initialUnit;

/** Render `nextDraft` and make it the current draft. If it has `error`, show that and keep the current draft. */
function renderDraft(nextDraft) {
  getElement("draft-error").textContent = nextDraft.error ?? "";
  getElement("reset").hidden = !hasCorrection();
  if (getElement("unsaved") && "has_edits" in nextDraft) getElement("unsaved").hidden = !nextDraft.has_edits;
  if (nextDraft.error) return;
  draft = nextDraft;
  getElement("corrected").hidden = !draft.changed && !("saved" in getElement("corrected").dataset);
  getElement("corrected").querySelector("p").textContent = draft.text;
  getElement("accept-words").textContent = draft.changed ? "Accept as corrected" : "Accept";
  renderVehicleButtons();
  if (!getElement("shapes")) return;
  getElement("shapes").innerHTML = draft.shapes;
  renderHandles();
}

/** Create or reposition the draggable handles to match the draft. */
function renderHandles() {
  if (String(Object.keys(handles)) !== String(Object.keys(draft.handles))) {
    getElement("handles").replaceChildren();
    handles = Object.fromEntries(Object.entries(draft.handles).map(([name, point]) => [name, createHandle(getElement("handles"), name, point, (newPoint) => moveHandle(name, newPoint))]));
  }
  // Do not reposition a handle that is being dragged or has focus.
  for (const [name, { element, setPosition }] of Object.entries(handles)) if (!fields.handles.value || !element.matches(":active, :focus")) setPosition(draft.handles[name]);
  getElement("handle-keys").hidden = !Object.keys(handles).length;
}

/** Render one selection button per detected vehicle. */
function renderVehicleButtons() {
  const vehicles = draft.vehicles ?? [];
  const needsSelection = vehicles.length > 1 || (vehicles.length && !initialDraft.text);
  getElement("vehicles").hidden = !needsSelection;
  if (getElement("vehicles").children.length !== vehicles.length) {
    getElement("vehicles").replaceChildren(...vehicles.map((_, buttonIndex) => {
      const button = Object.assign(document.createElement("button"), { type: "button", className: "button", onclick: () => applyChanges({ vehicle: draft.vehicles[buttonIndex].index, handles: "", value: "" }) });
      button.dataset.key = buttonIndex + 1;
      return button;
    }));
  }
  vehicles.forEach(({ index, body, depth_text: depthText }, buttonIndex) => {
    Object.assign(getElement("vehicles").children[buttonIndex], { textContent: `${buttonIndex + 1}: ${body}, ${depthText}`, ariaPressed: index === draft.main && Boolean(draft.text) });
  });
}

/** Save `newPoint` as the position of the handle `name`, and clear the manually entered value. */
function moveHandle(name, newPoint) {
  applyChanges({ value: "", handles: JSON.stringify({ ...draft.handles, ...JSON.parse(fields.handles.value || "{}"), [name]: newPoint }) });
}

/** Set the form fields in `changes` (name to value), and resolve once the server has stored the draft. */
function applyChanges(changes) {
  for (const [name, value] of Object.entries(changes)) fields[name].value = value;
  isDirty = true;
  if (!isSaving) pendingSave = saveDraft();
  return pendingSave;
}

/** Post the form and render the response, one request at a time, until no edit is unsaved. */
async function saveDraft() {
  for (; isDirty; isSaving = false) {
    [isSaving, isDirty] = [true, false];
    renderDraft(await postForm(form.dataset.preview, new FormData(form)).catch(() => ({ error: NETWORK_ERROR_MESSAGE })));
  }
}

/** Show `hint` and resolve to the box that the user draws, or undefined. If `button` is already pressed, cancel its prompt. */
async function toggleBoxPrompt(button, hint) {
  const wasActive = button.ariaPressed === "true";
  boxPromptController?.abort();
  await sleep(0);
  if (wasActive) return undefined;
  [boxPromptController, button.ariaPressed] = [new AbortController(), true];
  getElement("hint").textContent = `${hint} Or move its corners with Tab and the arrow keys, and press Enter.`;
  const box = await promptForBox(getElement("boxing"), boxPromptController.signal);
  [button.ariaPressed, getElement("hint").textContent] = [false, ""];
  return box;
}

/** Prompt for a vehicle's bounding box, wait for the server to measure it, and apply the result to the draft. */
async function measureBoxedVehicle({ currentTarget }) {
  const box = await toggleBoxPrompt(currentTarget, "Drag a box round the vehicle, from its roof to the water.");
  if (!box) return;
  [getElement("hint").textContent, getElement("accept").disabled] = ["Reading that vehicle…", true];
  try {
    const body = new FormData(form);
    body.set("box", JSON.stringify([box]));
    const { job: jobId, progress: progressUrl, error } = await postForm(form.dataset.box, body);
    if (error) return renderDraft({ error });
    while (!(await (await fetch(progressUrl)).json()).done) await sleep(300);
    await applyChanges({ boxed: jobId, vehicle: "", handles: "", value: "" });
  } catch {
    renderDraft({ error: NETWORK_ERROR_MESSAGE });
  } finally {
    [getElement("hint").textContent, getElement("accept").disabled] = ["", false];
  }
}

/** Show or hide the 3D annotator, loading it on first use, and zoom the photo to the selected vehicle. */
async function toggleAnnotator({ currentTarget: button }) {
  const section = getElement("annotator");
  section.hidden = !section.hidden;
  button.ariaExpanded = !section.hidden;
  form.querySelector(".picture").dispatchEvent(new CustomEvent("picture:focus", { detail: !section.hidden && draft.vehicles?.find(({ index }) => index === draft.main).box }));
  annotator ??= import("./annotator.js").then(({ createAnnotator }) => createAnnotator(section, (depthCm) => applyChanges({ value: depthCm })));
  if (!section.hidden) (await annotator).start(draft.pose, draft.value);
}

/** Add the boxes that privacy screening detected to the form and its baseline, preserving the reviewer's edits. */
function mergeDetectedBlurs(savedBlurs) {
  if (!blurEditor || !getElement("screening")) return;
  getElement("screening").remove();
  const baseline = JSON.parse(fields.baseline.value);
  const knownBoxes = new Set([...baseline.picture.blurs, ...JSON.parse(fields.blurs.value)].map(String));
  baseline.picture.blurs = savedBlurs;
  fields.baseline.value = JSON.stringify(baseline);
  blurEditor.addBoxes(...savedBlurs.filter((box) => !knownBoxes.has(String(box))));
}

/** Clear all of the reviewer's corrections to the reading. */
function resetCorrection() {
  for (const radio of form.querySelectorAll("[name=reference]")) radio.checked = false;
  if (getElement("annotator")?.hidden === false) getElement("open-3d")?.click();
  applyChanges({ handles: "", vehicle: "", boxed: "", value: "", unit: form.dataset.initialUnit });
}

for (const name of ["value", "unit", "picture", "comment"]) fields[name]?.addEventListener("input", () => applyChanges({}));
getElement("reset").addEventListener("click", resetCorrection);
getElement("add-blur")?.addEventListener("click", async ({ currentTarget }) => {
  const box = await toggleBoxPrompt(currentTarget, "Drag a box over what must be blurred.");
  if (box) blurEditor.addBoxes(box);
});
// A link waits for the save in flight, so that the next page, and Back, see the whole draft.
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href]");
  if (!link || !isSaving || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await pendingSave;
  location.assign(link.href);
});
form.addEventListener("submit", () => ([isSubmitted, isDirty] = [true, false]));
addEventListener("pagehide", () => isDirty && !isSubmitted && navigator.sendBeacon(form.dataset.preview, new FormData(form)));
addEventListener("pageshow", ({ persisted }) => persisted && location.replace(form.action));
getElement("to-handle").addEventListener("click", () => {
  const handleElements = Object.values(handles).map(({ element }) => element);
  handleElements[(handleElements.indexOf(document.activeElement) + 1) % handleElements.length].focus();
});
getElement("box-vehicle")?.addEventListener("click", measureBoxedVehicle);
getElement("open-3d")?.addEventListener("click", toggleAnnotator);
// After a decision, Accept starts disabled, so that a repeated key press cannot accept the next report unseen.
if ("followsDecision" in getElement("accept").dataset) setTimeout(() => (getElement("accept").disabled = false), MIN_VIEW_DURATION_MS);
if (!initialDraft.error) renderDraft(initialDraft);
if (hasCorrection()) applyChanges({});
pollProgress(form, {
  onScreened: mergeDetectedBlurs,
  isBusy: () => isSubmitted || isSaving || getElement("accept").disabled || Boolean(form.querySelector(".boxing, #rejecting[open], #annotator:not([hidden])")),
});
