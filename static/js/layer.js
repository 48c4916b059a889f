// Keeps a layer's fields and its text in step, and shows what the portal's check says of it.
// The portal does the rewriting, and does it again on Save, so a late answer loses nothing.

import { goToLine, markLines } from "./editor.js";
import { ask } from "./portal.js";

const PAUSE_MS = 300;
const form = document.getElementById("layer");
const findings = document.getElementById("findings");
const snapshot = () => new URLSearchParams(new FormData(form)).toString();
let unsaved = "unsaved" in form.dataset;
let timer;

function markFindings() {
  const places = [...findings.querySelectorAll("[data-line]")].reverse();
  markLines(Object.fromEntries(places.map((each) => [each.dataset.line, each.closest("li").className])));
}

function showField(name, value) {
  const field = form.elements[name];
  if (field.options && ![...field.options].some((each) => each.value === value)) {
    field.add(new Option(value, value));
  }
  if (field !== document.activeElement) field.value = value;
  form.elements[`initial-${name}`].value = field.value;
}

function showDraft(draft) {
  const { text } = form.elements;
  const rewritten = Object.keys(draft.fields).some(
    (name) => form.elements[name].value !== form.elements[`initial-${name}`].value,
  );
  if (rewritten) text.value = draft.text;
  for (const [name, value] of Object.entries(draft.fields)) showField(name, value);
  findings.innerHTML = draft.findings;
  markFindings();
}

async function check() {
  const sent = snapshot();
  try {
    const draft = await ask(location.pathname, { fields: `${sent}&draft=1` });
    if (sent === snapshot()) showDraft(draft);
  } catch (error) {
    const message = Object.assign(document.createElement("li"), { textContent: error.message });
    message.className = "field-error";
    findings.querySelector("ul").replaceChildren(message);
  }
}

form.addEventListener("input", () => {
  unsaved = true;
  clearTimeout(timer);
  timer = setTimeout(check, PAUSE_MS);
});
form.addEventListener("submit", () => {
  unsaved = false;
  clearTimeout(timer);
});
findings.addEventListener("click", ({ target }) => {
  if (target.matches("[data-line]")) goToLine(Number(target.dataset.line));
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

markFindings();
const [, line] = location.hash.match(/^#line-(\d+)$/) ?? [];
if (line) goToLine(Number(line));
