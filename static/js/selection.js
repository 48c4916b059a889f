// Rows picked by checkbox, in a form[data-selection], and the bar of actions that they bring up.

const boxesOf = (form) => [...form.querySelectorAll("tbody .pick input")];

export function showSelections() {
  for (const form of document.querySelectorAll("form[data-selection]")) {
    const boxes = boxesOf(form);
    const picked = boxes.filter((box) => box.checked).length;
    const all = form.querySelector("thead .pick input");
    all.checked = picked > 0 && picked === boxes.length;
    all.indeterminate = picked > 0 && picked < boxes.length;
    form.querySelector(".bulk").hidden = !picked;
    form.querySelector(".bulk strong").textContent = `${picked} selected`;
  }
}

function pickAll(form, checked) {
  for (const box of boxesOf(form)) box.checked = checked;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("thead .pick input")) pickAll(target.form, target.checked);
  if (target.matches(".pick input")) showSelections();
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-unselect]");
  if (!button) return;
  pickAll(button.form, false);
  showSelections();
});

// Enter would otherwise press the form's first button, and hold the selected jobs.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches(".pick input")) event.preventDefault();
});
