// While a panel such as "Point out the staff" is open, a tap on the photo submits its form with the tap's coordinates.
document.addEventListener("picture:tap", ({ detail: { x, y } }) => {
  const form = document.querySelector(".pointing[open] #tap");
  if (!form) return;
  form.elements.x.value = Math.round(x);
  form.elements.y.value = Math.round(y);
  form.requestSubmit();
});
