// Adds rows to a Django formset.
/** Append an empty form to the formset whose element ID is `prefix`, and return the new row. */
export function addRow(prefix) {
  const formset = document.getElementById(prefix);
  const totalFormsInput = formset.querySelector('[name$="TOTAL_FORMS"]');
  const template = formset.querySelector("template");
  template.insertAdjacentHTML("beforebegin", template.innerHTML.replaceAll("__prefix__", totalFormsInput.value++));
  return template.previousElementSibling;
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.add) addRow(target.dataset.add).querySelector("input").focus();
});
