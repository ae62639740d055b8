// The Import button posts the options of the preview on screen, so it is disabled once they have been edited.
const optionsForm = document.getElementById("options");
const importButton = document.querySelector("button[name=import]");
const serializeOptions = () => new URLSearchParams(new FormData(optionsForm)).toString();
const previewedOptions = serializeOptions();

optionsForm.addEventListener("input", () => {
  if (importButton) importButton.disabled = serializeOptions() !== previewedOptions;
});
