// Uploads clips in chunks through the API. An upload resumes after a network error or a reload.
import { createApiClient } from "./api.js";

const CHUNK_SIZE_BYTES = 4 * 1024 * 1024;
const form = document.querySelector("#recording");
const [progress, button] = [form.querySelector("progress"), form.querySelector("button")];
const { sendRequest, postJson, showError } = createApiClient(form);

/** Upload `file` from the server's current offset, and resolve to the upload ID. `progressOffsetBytes` counts earlier clips. */
async function uploadClip(file, progressOffsetBytes) {
  let { id, offset } = await postJson("uploads", { name: file.name, size: file.size, fingerprint: `${file.lastModified}` });
  while (offset < file.size) {
    progress.value = progressOffsetBytes + offset;
    const chunk = await file.slice(offset, offset + CHUNK_SIZE_BYTES).arrayBuffer();
    ({ offset } = await sendRequest("PATCH", `uploads/${id}`, chunk, { "Upload-Offset": offset, "Content-Type": "application/octet-stream" }));
  }
  progress.value = progressOffsetBytes + offset;
  return id;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { top: topInput, front: frontInput, subject, fish } = form.elements;
  const [firstClip, secondClip] = [...topInput.files, ...frontInput.files];
  if (!firstClip) return showError("Choose a clip first.");
  Object.assign(progress, { hidden: false, value: 0, max: firstClip.size + (secondClip?.size ?? 0) || 1 });
  button.disabled = true;
  try {
    const setup = { ...(!secondClip && { view: topInput.files.length ? "top" : "front" }), ...(fish.value && { fish: fish.valueAsNumber }) };
    const uploadIds = { clip: await uploadClip(firstClip, 0), front: secondClip && (await uploadClip(secondClip, firstClip.size)) };
    location.assign((await postJson("recordings", { ...uploadIds, site: Number(subject.value) || null, setup })).page);
  } catch (error) {
    showError(error.message);
  }
  progress.hidden = true;
  button.disabled = false;
});
