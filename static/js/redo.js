// A form with files: each is uploaded as soon as it is chosen, and sending waits for that.

import { filesFromDrop, filesFromInput, uploadFolder } from "./upload.js";

const form = document.querySelector("form[data-redo]");
const uploads = new Map(); // a box -> {done, stop}, while it uploads

function show(box, { id = "", words, fraction, problem = "" }) {
  const [progress, error] = [box.querySelector("progress"), box.querySelector(".field-error")];
  box.querySelector("input[type=hidden]").value = id;
  box.querySelector("[role=status]").textContent = words;
  box.querySelector("[data-clear]").hidden = !id && !problem;
  Object.assign(progress, { hidden: fraction === undefined, value: fraction ?? 0 });
  Object.assign(error, { hidden: !problem, textContent: problem });
  box.toggleAttribute("data-failed", Boolean(problem));
}

async function upload(box, picking, signal) {
  show(box, { words: "Reading…", fraction: 0 });
  try {
    const picked = await picking;
    const names = picked.files.slice(0, 3).map(({ path }) => path);
    const more = picked.files.length - names.length;
    const words = names.join(", ") + (more ? ` and ${more.toLocaleString("en")} more` : "");
    const onProgress = ({ fraction }) => signal.aborted || show(box, { words, fraction });
    const { id } = await uploadFolder(picked, { unpack: false, onProgress, signal });
    if (!signal.aborted) show(box, { id, words });
  } catch (error) {
    if (!signal.aborted) show(box, { words: "Nothing is uploaded.", problem: error.message });
  }
}

function receive(box, picking) {
  uploads.get(box)?.stop.abort();
  const stop = new AbortController();
  const done = upload(box, picking, stop.signal).then(() => stop.signal.aborted || uploads.delete(box));
  uploads.set(box, { done, stop });
}

for (const box of form.querySelectorAll("[data-attach]")) {
  for (const input of box.querySelectorAll("input[type=file]")) {
    const take = () => {
      if (input.files.length) receive(box, filesFromInput(input));
      input.value = ""; // or choosing the same file again, once mended, would be no change
    };
    input.addEventListener("change", take);
    take(); // chosen before this script had loaded
  }
  box.querySelector("[data-clear]").addEventListener("click", () => {
    show(box, { words: "Nothing is chosen." });
    box.querySelector("input[type=file]").focus();
  });
  box.addEventListener("dragover", (event) => {
    event.preventDefault();
    box.classList.add("dragging");
  });
  box.addEventListener("dragleave", () => box.classList.remove("dragging"));
  box.addEventListener("drop", (event) => {
    event.preventDefault();
    box.classList.remove("dragging");
    receive(box, filesFromDrop(event.dataTransfer));
  });
}

form.addEventListener("submit", async (event) => {
  const failed = form.querySelector("[data-failed] input[type=file]");
  if (!uploads.size && !failed) return;
  event.preventDefault();
  if (failed) return failed.focus();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  while (uploads.size) await Promise.all([...uploads.values()].map(({ done }) => done));
  form.ariaBusy = "false";
  form.requestSubmit(event.submitter);
});

// Not before, or an early press would send the form without its files.
for (const button of form.querySelectorAll("button:disabled")) button.disabled = false;

// Enter would press the first button, which is not the main one on every form.
form.addEventListener("keydown", (event) => {
  const main = form.querySelector("[data-default]");
  if (!main || event.key !== "Enter" || !event.target.matches("input")) return;
  event.preventDefault();
  form.requestSubmit(main);
});

if (document.getElementById("text")) {
  const { drawEditor, goToLine } = await import("./editor.js");
  drawEditor();
  for (const button of document.querySelectorAll("[data-line]")) {
    button.addEventListener("click", () => goToLine(Number(button.dataset.line)));
  }
}
