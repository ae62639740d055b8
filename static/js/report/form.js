// Report form: previews and downscales the photo, and submits through the outbox. Without this script the form posts the original.
import "./time-fields.js";
import { isClockUnset, readCapture } from "./exif.js";
import { clearDraft, loadDraft, saveDraftFields, saveDraftPhoto } from "./draft.js";
import { flushOutbox, showMine, formatDateTime } from "./local-reports.js";
import { downscalePhoto } from "./resize-image.js";
import { getPositionSource, setPhotoPosition, setPosition } from "./location.js";

const HOUR_MS = 3_600_000;
const DRAFT_FIELD_NAMES = ["when", "taken_at", "whereabouts", "exact", "estimate", "note"];
const form = document.querySelector("#report");
const fields = form.elements;
const canvas = form.querySelector("canvas");
const submitButton = form.querySelector(".send");
/** Set the text of the element with `id`, and return the element. */
const setText = (id, text) => Object.assign(document.getElementById(id), { textContent: text });
let photoPromise = Promise.resolve(); // resolves to { name, bytes, capture }, or to undefined
let selectedFile; // the input's file that `photoPromise` was prepared from
let answeredAt; // when "Just now" was chosen
let isInOutbox = false; // whether the form's content is queued, and so no longer a draft

/** Show and require the question of when the photo was taken, or hide and clear it. */
function toggleTimeQuestion(isVisible) {
  document.querySelector("#when").hidden = !isVisible;
  fields.when[0].required = isVisible;
  if (!isVisible) for (const radio of fields.when) radio.checked = false;
  updateTimeField();
}

/** Enable the date input only if "earlier" is selected, and limit it to 15 minutes from now. */
function updateTimeField() {
  fields.taken_at.disabled = fields.when.value !== "earlier";
  fields.taken_at.required = true;
  fields.taken_at.max = new Date(Date.now() + HOUR_MS / 4 - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/**
 * Preview `file` and fill in its time and location. Resolve to `{ name, bytes, capture }`, `{ error }`, or undefined if no file.
 * `draftCapture` is the metadata of a photo restored from a draft, which has no EXIF.
 */
async function preparePhoto(file, draftCapture) {
  const capture = draftCapture ?? (file ? await readCapture(file) : {});
  const { time } = capture;
  const ageMs = Date.now() - new Date(time);
  const isTimeValid = ageMs > -HOUR_MS && !isClockUnset(time); // a future timestamp means that the camera's clock is wrong
  fields.photo_time.value = isTimeValid ? time : "";
  toggleTimeQuestion(Boolean(file) && !isTimeValid);
  setText("time-said", isTimeValid ? `${form.dataset.taken} ${formatDateTime(time)}. ${ageMs > 3 * HOUR_MS ? form.dataset.old : ""}` : "");
  setPhotoPosition(capture, { isNewPhoto: !draftCapture });
  document.querySelector("#photo-hint").hidden = Boolean(file);
  form.classList.toggle("chosen", Boolean(file));
  canvas.hidden = true;
  const resizedFile = file && (await downscalePhoto(file, canvas));
  if (file && canvas.hidden && !isTimeValid) setText("time-said", file.name); // there is no preview, so show the file name
  const upload = draftCapture ? file : resizedFile;
  if (upload?.size > Number(form.dataset.mostBytes)) return { error: form.dataset.tooLarge };
  // Copy the bytes, because the file may be deleted before the device is back online.
  return upload && { name: upload.name, bytes: await upload.arrayBuffer(), capture };
}

/** Chain preparation of the file input's photo onto `photoPromise`, and save the draft. */
function processSelectedFile(draftCapture) {
  const file = (selectedFile = fields.photo.files[0]);
  photoPromise = photoPromise.then(async () => {
    const preparedPhoto = await preparePhoto(file, draftCapture).catch(() => ({ error: form.dataset.unreadable }));
    if (!draftCapture) await saveDraftPhoto(preparedPhoto?.bytes && preparedPhoto);
    saveFields();
    return preparedPhoto;
  });
}

/** Process the input's file if it has changed. A browser can restore it after Back with no change event. */
function syncSelectedFile() {
  if (fields.photo.files[0] !== selectedFile) processSelectedFile();
}

/** Save the field values as a draft, unless the report is already in the outbox. */
function saveFields() {
  const names = [...DRAFT_FIELD_NAMES, "place_source", "latitude", "longitude"];
  if (!isInOutbox) saveDraftFields({ ...Object.fromEntries(names.map((name) => [name, fields[name].value])), answeredAt });
}

/** Fill in the form from the stored draft. */
function restoreDraft() {
  const draft = loadDraft();
  if (draft.fields) {
    for (const name of DRAFT_FIELD_NAMES) if (draft.fields[name]) fields[name].value = draft.fields[name];
    setPosition(draft.fields.place_source, Number(draft.fields.latitude), Number(draft.fields.longitude));
    form.querySelector("details").open ||= Boolean(fields.estimate.value || fields.note.value);
    answeredAt = draft.fields.answeredAt;
  }
  if (draft.photo) {
    const transfer = new DataTransfer();
    transfer.items.add(new File([draft.photo.bytes], draft.photo.name));
    fields.photo.files = transfer.files;
  }
  processSelectedFile(draft.photo?.capture);
}

/**
 * Validate the form, add the report to the outbox and try to upload it.
 * On success, navigate to the report. On rejection, show the error and keep the draft. Otherwise leave it queued.
 */
async function submitReport() {
  syncSelectedFile();
  const preparedPhoto = await photoPromise;
  if (!form.reportValidity()) return;
  if (preparedPhoto.error) return setText("fault", preparedPhoto.error);
  if (!getPositionSource() && !fields.whereabouts.value.trim()) return setText("fault", form.dataset.noPlace);
  const { photo: _, ...formValues } = Object.fromEntries(new FormData(form));
  const token = crypto.getRandomValues(new Uint32Array(5)).join("-");
  const report = { token, madeAt: Date.now(), url: form.action, tooLarge: form.dataset.tooLarge, fields: { ...formValues, answered_at: answeredAt ?? new Date().toISOString() } };
  await outbox.put({ ...report, photo: { name: preparedPhoto.name, bytes: preparedPhoto.bytes } });
  isInOutbox = true;
  if (outbox.isStored(token)) clearDraft();
  setText("fault", "");
  setText("outcome", form.dataset.sending).focus();
  showMine();
  await flushOutbox();
  const { link, error } = (await outbox.all()).find((record) => record.token === token) ?? {};
  isInOutbox = false;
  if (error) {
    await Promise.all([outbox.forget(token), saveDraftPhoto(preparedPhoto)]);
    saveFields();
    return setText("fault", error).scrollIntoView();
  }
  form.reset();
  setPosition("");
  clearDraft();
  processSelectedFile();
  if (link) location.assign(link);
  else navigator.storage?.persist?.();
}

/** Return a status message for the newest pending record in `records`, or "" if none is pending. */
function describeOutbox(records) {
  const unsentRecord = records.find((record) => record.photo);
  if (!unsentRecord) return records.some((record) => record.isDiscarded) ? form.dataset.discardPending : "";
  const minutes = Math.max(Math.ceil((unsentRecord.retryAt - Date.now()) / 60_000), 1);
  const reason = form.dataset[unsentRecord.delayReason ?? "noSignal"].replace("{n}", minutes);
  return `${reason} ${form.dataset[outbox.isStored(unsentRecord.token) ? "kept" : "notKept"]}`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  submitButton.disabled = true;
  // If the script fails before the outbox has the report, fall back to a native submit. Offline that would load an error page.
  await submitReport().catch(() => isInOutbox || (navigator.onLine ? form.submit() : setText("fault", form.dataset.cannotStore)));
  submitButton.disabled = false;
  showMine();
});
for (const type of ["click", "input"]) document.querySelector("#where").addEventListener(type, () => setText("fault", ""));
fields.photo.addEventListener("change", () => {
  setText("fault", "");
  answeredAt = undefined;
  processSelectedFile();
});
document.querySelector("#when").addEventListener("change", () => {
  answeredAt = new Date().toISOString();
  updateTimeField();
});
for (const type of ["input", "change"]) form.addEventListener(type, saveFields);
document.addEventListener("outbox:shown", ({ detail: records }) => {
  const text = submitButton.disabled ? undefined : describeOutbox(records);
  if (text !== undefined && text !== document.querySelector("#outcome").textContent) setText("outcome", text);
});
// A photo that was chosen a moment ago is stored in the draft before the page is left.
for (const link of document.querySelectorAll("header a, [data-preference]")) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    photoPromise.finally(() => location.assign(link.href));
  });
}
addEventListener("pageshow", syncSelectedFile);
form.autocomplete = "off"; // the browser would restore the file over the draft, and not its time and position
form.querySelector(".chooser").classList.add("drop");
form.querySelector(".chooser .scripted").hidden = false;
if (fields.photo.files.length) processSelectedFile();
else restoreDraft();
navigator.serviceWorker?.register(form.dataset.worker).catch(() => {});
