// The submit page: a folder, a description or a form, the check as one types, and Submit.

import { filesFromDrop, filesFromInput } from "../upload.js";
import { draft, fields, forget, form, renewKey, restore, save } from "./draft.js";
import { drawEditor, goToLine, markLines } from "../editor.js";
import { fill, showFolder, upload } from "./folder.js";
import { ask } from "../portal.js";

const TYPING_PAUSE_MS = 300;
const RECHECK_MS = 5000;
const byId = (id) => document.getElementById(id);
const { mode, text, program } = form.elements;

let work = Promise.resolve(); // uploads and reads of the folder, in order; Submit waits for them
let uploading, checking, checkTimer;
let written = "";
let sending = false;

function tell(element, message) {
  (element.querySelector("p") ?? element).textContent = message;
  element.hidden = !message;
}

// The check

function showCheck(answer) {
  byId("check").innerHTML = answer.html;
  byId("checking").hidden = true;
  byId("trial").hidden = answer.workflow;
  written = answer.written;
  byId("written").hidden = !written;
  fill(byId("written").querySelector("ol"), "li", written.trimEnd().split("\n"));
  fill(byId("columns"), "li", answer.columns);
  markLines(answer.marks);
  for (const input of form.querySelectorAll(".field input, .guard [type=number]")) {
    input.setAttribute("aria-invalid", answer.invalid.includes(input.name));
  }
}

function stopChecking() {
  clearTimeout(checkTimer);
  checking?.abort();
}

async function check() {
  const { signal } = (checking = new AbortController());
  try {
    showCheck(await ask("/submit/check/", { fields: fields(), signal }));
  } catch (error) {
    if (signal.aborted) return;
    fill(byId("check"), "p", [error.message]);
    byId("checking").hidden = true;
    if (!error.code) checkTimer = setTimeout(check, RECHECK_MS);
  }
}

function changed(pause = 0) {
  for (const section of form.querySelectorAll("[data-if]")) {
    const [name, value] = section.dataset.if.split("=");
    section.hidden = form.elements[name].value !== value;
  }
  byId("file-name").textContent = draft.file;
  save();
  stopChecking();
  if (!draft.folder || sending) return;
  byId("checking").hidden = false;
  checkTimer = setTimeout(check, pause);
}

// The folder

async function openDescription(path) {
  const query = new URLSearchParams({ path });
  const original = (await ask(`/submit/folders/${draft.folder.id}/description/?${query}`)).text;
  // Dropping the folder again, with a file added, must not undo what was typed.
  if (path !== draft.file || original !== draft.original) text.value = original;
  Object.assign(draft, { file: path, original });
  mode.value = "text";
}

async function adopt(isNew) {
  const { descriptions, programs } = draft.folder;
  const isKnown = draft.original && descriptions.includes(draft.file);
  const isOwn = text.value && !draft.original; // typed here, or taken over from the form
  if (isKnown ? isNew || mode.value === "text" : descriptions.length && (isNew || !isOwn)) {
    await openDescription(isKnown ? draft.file : descriptions[0]);
  } else if (isNew && !isOwn) {
    Object.assign(draft, { file: "job.sub", original: "" });
    [mode.value, text.value] = ["form", ""];
  }
  if (!program.value && programs.length === 1) program.value = programs[0];
}

function queueWork(step, retry) {
  work = work.then(async () => {
    tell(byId("upload-problem"), "");
    try {
      await step();
    } catch (error) {
      if (error.name === "AbortError") return;
      tell(byId("upload-problem"), error.message);
      byId("upload-problem").querySelector("button").onclick = retry;
    }
    showFolder();
    drawEditor();
    changed();
  });
}

/** `picking` may be a promise. `chosen` is the place of the missing input that it is meant for. */
function receive(picking, chosen = null) {
  const missing = [...form.querySelectorAll("[data-missing]")].map((each) => each.dataset.missing);
  if (!chosen && !missing.length) uploading?.abort();
  const { signal } = (uploading = new AbortController());
  tell(byId("send-problem"), "");
  queueWork(
    async () => adopt(await upload(await picking, { missing, chosen, signal })),
    () => receive(picking, chosen),
  );
}

function takeInput(input, chosen) {
  if (!input.files.length) return;
  receive(filesFromInput(input), chosen);
  input.value = ""; // or picking the same folder again would be no change
}

function chooseMissing(button) {
  const { missing } = button.closest("[data-missing]").dataset;
  const input = Object.assign(document.createElement("input"), { type: "file" });
  input.webkitdirectory = button.value === "folder";
  input.onchange = () => takeInput(input, missing);
  input.click();
}

// Submit

async function send() {
  const [seenFolder, seenProblem] = [draft.folder?.id, !byId("upload-problem").hidden];
  for (let awaited; awaited !== work; ) await (awaited = work);
  if (draft.unfinished || !(seenProblem || byId("upload-problem").hidden)) {
    throw new Error("The folder is not all here. Drop it again, then press Submit.");
  }
  if (!draft.folder) throw new Error("Drop or choose a job folder first.");
  if (draft.folder.id !== seenFolder && draft.folder.ambiguous) {
    byId("file").focus();
    throw new Error("The folder has several descriptions. Choose one, then press Submit.");
  }
  stopChecking();
  byId("send-status").textContent = "Queueing…";
  const answer = await ask("/submit/", { fields: fields() });
  if (answer.url) return answer.url;
  showCheck(answer);
  throw new Error("Nothing was queued. Mend what is listed above, then press Submit.");
}

async function submit(event) {
  event.preventDefault();
  if (sending) return;
  sending = true;
  byId("send").setAttribute("aria-busy", "true");
  byId("send-status").textContent = "It goes as soon as the upload is done. Keep this page open.";
  tell(byId("send-problem"), "");
  try {
    const url = await send();
    forget();
    location.assign(url);
  } catch (error) {
    if (error.code === "key_reused") renewKey();
    sending = false;
    byId("send").removeAttribute("aria-busy");
    byId("send-status").textContent = "";
    tell(byId("send-problem"), error.message);
    changed();
  }
}

// Events

form.addEventListener("submit", submit);
form.addEventListener("input", ({ target }) => {
  if (!target.name) return;
  tell(byId("send-problem"), "");
  // Typing a trial's size, or a number of failures, asks for that safeguard.
  if (target.matches(".guard [type=number]")) target.closest(".guard").querySelector("input").checked = true;
  if (target.name === "mode" && target.value === "text" && !text.value) takeOver();
  changed(TYPING_PAUSE_MS);
});
form.addEventListener("keydown", (event) => {
  // Enter in a field, as when taking a suggestion, must not queue a batch.
  if (event.key === "Enter" && event.target.matches("input:not([type=file])")) event.preventDefault();
});

function takeOver() {
  Object.assign(draft, { file: "job.sub", original: "" });
  [mode.value, text.value] = ["text", written];
  drawEditor();
}

byId("written").querySelector("button").addEventListener("click", () => {
  takeOver();
  changed();
  text.focus();
});
byId("file").addEventListener("change", function open() {
  const path = byId("file").value;
  queueWork(() => openDescription(path), open);
});
byId("check").addEventListener("click", ({ target }) => {
  if (target.matches("[data-line]")) goToLine(Number(target.dataset.line));
  if (target.matches("[data-missing] button")) chooseMissing(target);
});

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
document.addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  form.classList.add("dragging");
});
document.addEventListener("dragleave", () => form.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  form.classList.remove("dragging");
  receive(filesFromDrop(event.dataTransfer), event.target.closest("[data-missing]")?.dataset.missing);
});
// The Back button may bring this page back as it was when its batch left.
window.addEventListener("pageshow", ({ persisted }) => persisted && sending && location.reload());

window.addEventListener("beforeunload", (event) => sending && draft.unfinished && event.preventDefault());

restore();
showFolder();
drawEditor();
changed();
for (const input of form.querySelectorAll("input[type=file]")) {
  input.addEventListener("change", () => takeInput(input));
  takeInput(input); // picked before this script had loaded
}
byId("send").disabled = false; // not before, or an early press would be lost
