// Uploads a directory as a batch, one request per file. A rejected file is listed and does not affect the others.
import { createApiClient } from "./api.js";

const MAX_CONCURRENT_UPLOADS = 3;
const SYSTEM_FILE_PATTERN = /(^|\/)(\.[^/]*|__MACOSX)(\/|$)|(^|\/)(thumbs\.db|desktop\.ini)$/i;
const FATAL_STATUS_CODES = [401, 403, 409, 507];

const form = document.querySelector("#folder");
const { sendRequest, postJson, showError } = createApiClient(form);
const [dropZone, progressPanel, failureList] = [".drop", "#sending", "#unsent"].map((selector) => form.querySelector(selector));
const emitEvent = (type) => document.body.dispatchEvent(new Event(type));
let [queue, failedUploads, totalCount, uploadedCount, activeWorkerCount, isStopped] = [[], [], 0, 0, 0, false];
let batchIdPromise = form.dataset.batch && Promise.resolve(form.dataset.batch);

/** Create a batch named after the root directory of `files`, switch the page to it, and resolve to its ID. */
async function createBatch(files) {
  const { value } = form.elements.subject;
  const [rootDirectory, ...subpathSegments] = files[0].path.split("/");
  const name = (subpathSegments.length ? rootDirectory : `${files.length} files`).slice(0, 200);
  const { id, page } = await postJson("batches", { name, ...(Number(value) ? { site: Number(value) } : { kind: value || null }) });
  history.replaceState(null, "", page);
  document.querySelector("h1").textContent = name;
  for (const element of document.querySelectorAll("#subject, #earlier")) element.remove();
  dropZone.classList.add("slim");
  await htmx.ajax("GET", `${page}progress/`, "#progress");
  return id;
}

/** Resolve to a Set with a "size path" key for each file that the batch already contains. */
async function fetchUploadedFileKeys(batchId) {
  const uploadedKeys = new Set();
  for (let page = { next: "" }; page.next !== null; ) {
    page = await sendRequest("GET", `batches/${batchId}/files?limit=1000${page.next && `&after=${page.next}`}`);
    for (const { path, size } of page.items) uploadedKeys.add(`${size} ${path}`);
  }
  return uploadedKeys;
}

/** Queue and start uploading `selectedFiles` (`{ path, file }`), except system files and those already uploaded. */
async function enqueueFiles(selectedFiles) {
  const files = selectedFiles.filter(({ path }) => !SYSTEM_FILE_PATTERN.test(path)).sort((a, b) => a.path.localeCompare(b.path));
  showError(files.length ? "" : "There are no files in that.");
  if (!files.length) return;
  try {
    const uploadedKeys = await fetchUploadedFileKeys(await (batchIdPromise ||= createBatch(files)));
    queue.push(...files.filter(({ path, file }) => !uploadedKeys.has(`${file.size} ${path}`)));
    totalCount += files.length;
    uploadedCount += files.filter(({ path, file }) => uploadedKeys.has(`${file.size} ${path}`)).length;
    startWorkers();
  } catch (error) {
    if (form.elements.subject) batchIdPromise = null;
    showError(error.message);
  }
}

/** Start upload workers until MAX_CONCURRENT_UPLOADS are active. */
function startWorkers() {
  isStopped = false;
  while (activeWorkerCount < MAX_CONCURRENT_UPLOADS) {
    activeWorkerCount += 1;
    drainQueue().finally(() => {
      activeWorkerCount -= 1;
      renderProgress();
      if (!activeWorkerCount) emitEvent("batch:sent");
    });
  }
}

/** Upload queued files until the queue is empty or stopped. A status in FATAL_STATUS_CODES stops all workers. */
async function drainQueue() {
  const batchId = await batchIdPromise;
  for (let upload; !isStopped && (upload = queue.shift()); emitEvent("batch:changed")) {
    renderProgress();
    try {
      await uploadFile(batchId, upload);
      uploadedCount += 1;
    } catch (error) {
      if (!FATAL_STATUS_CODES.includes(error.status)) failedUploads.push({ ...upload, errorMessage: error.message });
      else {
        queue.unshift(upload);
        isStopped = true;
        if (error.status !== 409) showError(error.message);
      }
    }
  }
}

/** Upload `file` to the batch under `path`. Throw if it is too large, unreadable or rejected. */
async function uploadFile(batchId, { path, file }) {
  if (file.size > Number(form.dataset.mostBytes)) throw new Error(form.dataset.tooLarge);
  const body = new FormData();
  // Read the file first, because fetch reports a deleted file and a network error identically.
  body.set("photo", new Blob([await file.arrayBuffer()]), file.name);
  body.set("path", path);
  await sendRequest("POST", `batches/${batchId}/files`, body);
}

/** Update the progress bar, the list of failed uploads and the retry button. */
function renderProgress() {
  progressPanel.hidden = false;
  progressPanel.classList.toggle("busy", activeWorkerCount > 0);
  Object.assign(progressPanel.querySelector("progress"), { max: totalCount, value: uploadedCount });
  form.querySelector("#sent").textContent = `${uploadedCount} of ${totalCount} sent`;
  if (activeWorkerCount && failureList.children.length === failedUploads.length) return;
  const listItems = failedUploads.map(({ path, errorMessage }) => Object.assign(document.createElement("li"), { textContent: `${path}: ${errorMessage}` }));
  if (!activeWorkerCount && failedUploads.length + queue.length) {
    const retryButton = Object.assign(document.createElement("button"), { type: "button", id: "resend", className: "button", textContent: "Send the rest" });
    listItems.push(document.createElement("li"));
    listItems.at(-1).append(retryButton);
  }
  failureList.replaceChildren(...listItems);
}

/** Yield `{ path, file }` for each file under the FileSystemEntry `entry`, recursively. */
async function* walkFiles(entry) {
  if (entry.isFile) return yield { path: entry.fullPath.slice(1), file: await new Promise((resolve, reject) => entry.file(resolve, reject)) };
  const reader = entry.createReader();
  // readEntries returns at most 100 entries per call.
  for (let children; (children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    for (const child of children) yield* walkFiles(child);
  }
}

form.addEventListener("change", ({ target }) => {
  if (!target.files?.length) return;
  enqueueFiles([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
  target.value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    dropZone.classList.toggle("over", type === "dragover");
  });
}
document.addEventListener("drop", async ({ dataTransfer }) => {
  const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  try {
    enqueueFiles((await Promise.all(entries.map((entry) => Array.fromAsync(walkFiles(entry))))).flat());
  } catch (error) {
    showError(`The folder could not be read. ${error.message}`);
  }
});
document.addEventListener("click", async ({ target: { id } }) => {
  if (!["cancel", "retry", "resend", "move"].includes(id)) return;
  if (id !== "move") isStopped = id === "cancel";
  try {
    await postJson(`batches/${await batchIdPromise}/${id === "resend" ? "retry" : id}`);
    showError("");
    if (["retry", "resend"].includes(id) && queue.push(...failedUploads.splice(0))) startWorkers();
    emitEvent("batch:sent");
  } catch (error) {
    showError(error.message);
  }
});
addEventListener("beforeunload", (event) => activeWorkerCount && event.preventDefault());
