// Refreshes "About this photo" when measuring ends, as that can change the kind, the site and the time.
const REPLACED_SELECTORS = ["#measure-another", ".about .facts", "#time-and-place summary", "#time-and-place label[for=id_taken_at]"];

document.addEventListener("outcome:finished", async () => {
  const response = await fetch(document.querySelector("#outcome").dataset.pageUrl);
  const freshPage = new DOMParser().parseFromString(await response.text(), "text/html");
  const selectors = document.querySelector("#again[open]") ? REPLACED_SELECTORS : [...REPLACED_SELECTORS, "#again"];
  for (const selector of selectors) {
    const freshElement = freshPage.querySelector(selector);
    if (freshElement) document.querySelector(selector)?.replaceWith(freshElement);
  }
  // The browser displays a new default value only in an input that the user has not edited.
  for (const freshInput of freshPage.querySelectorAll("#time-and-place input[id]:not([type=hidden])")) {
    document.getElementById(freshInput.id).defaultValue = freshInput.defaultValue;
  }
});
