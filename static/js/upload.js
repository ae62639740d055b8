// Uploads a photo as soon as it is selected, and shows the upload's progress.
const form = document.querySelector("#upload");
const fileInput = form.elements.photo;
const dropZone = form.querySelector(".drop");
const progress = form.querySelector("progress");
const showError = (text) => (document.querySelector("#upload-error").textContent = text);

fileInput.addEventListener("change", () => {
  const [file] = fileInput.files;
  if (!file) return;
  const isTooLarge = file.size > Number(form.dataset.mostBytes);
  showError(isTooLarge ? form.dataset.tooLarge : "");
  if (isTooLarge) fileInput.value = "";
  else form.requestSubmit();
});

for (const type of ["dragenter", "dragleave", "drop"]) {
  dropZone.addEventListener(type, () => dropZone.classList.toggle("over", type === "dragenter"));
}

form.addEventListener("htmx:beforeRequest", () => Object.assign(progress, { hidden: false, value: 0 }));
form.addEventListener("htmx:xhr:progress", ({ detail }) => {
  if (detail.total) progress.value = detail.loaded / detail.total;
});
form.addEventListener("htmx:afterRequest", () => {
  progress.hidden = true;
  fileInput.value = ""; // so that choosing the same file again counts as a change
});
form.addEventListener("htmx:sendError", () => showError("The photo was not sent. Check the connection and choose it again."));
form.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  showError(xhr.status === 413 ? form.dataset.tooLarge : `The server did not take the photo (error ${xhr.status}). Reload and try again.`);
});
