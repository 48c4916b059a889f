// What every page does. Handlers sit on the document, so they also serve rows that arrive later.

import { follow } from "./live.js";
import { showSelections } from "./selection.js";
import { rewordTimes } from "./times.js";

const TOAST_MS = 6000;
const FAILED = "The portal met an error. Reload the page and try again.";
const CROWDED = "You have too many requests open. Try again when some have ended.";
const toasts = document.getElementById("toasts");

function onClick(selector, handler) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest(selector);
    if (element) handler(element, event);
  });
}

function complain(message) {
  const toast = Object.assign(document.createElement("div"), { className: "toast error" });
  toast.append(Object.assign(document.createElement("p"), { textContent: message }));
  toasts.append(toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}

function expireToasts() {
  for (const toast of toasts.querySelectorAll(".success")) setTimeout(() => toast.remove(), TOAST_MS);
}

onClick("[data-dismiss]", (button) => button.closest(".toast").remove());
onClick("[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
onClick("[data-close]", (button) => button.closest("dialog").close());

onClick("[data-confirm]", (button, event) => {
  event.preventDefault();
  const dialog = document.getElementById("confirm");
  const { form } = button;
  dialog.querySelector("p").textContent = button.dataset.confirm;
  dialog.querySelector("[value=yes]").textContent = button.textContent.trim();
  dialog.returnValue = "";
  // A live update may have taken the button away meanwhile, and with it the need.
  dialog.onclose = () => dialog.returnValue && button.isConnected && form.requestSubmit(button);
  dialog.showModal();
});

onClick("[data-copy]", async (button) => {
  const code = button.previousElementSibling;
  const label = button.querySelector("span");
  getSelection().selectAllChildren(code);
  // A page served over plain HTTP has no navigator.clipboard.
  await (navigator.clipboard?.writeText(code.textContent) ?? document.execCommand("copy"));
  label.textContent = "Copied";
  setTimeout(() => (label.textContent = "Copy"), 2000);
});

onClick("*", (element) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(element);
});

document.addEventListener("keydown", (event) => {
  const menu = event.key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-apply]")) target.form.requestSubmit();
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const inDialog = detail.requestConfig.elt.querySelector("[data-refusal]");
  const isToast = detail.xhr.getResponseHeader("HX-Retarget");
  const failed = detail.xhr.status === 429 && !isToast ? CROWDED : FAILED;
  if (inDialog) inDialog.hidden = !detail.isError;
  if (!detail.isError) return;
  if (inDialog) {
    // An open dialog would cover a toast.
    const reply = new DOMParser().parseFromString(detail.serverResponse, "text/html");
    inDialog.textContent = isToast ? reply.querySelector("p").textContent : failed;
  } else if (isToast) detail.shouldSwap = true; // htmx would drop a refusal for its status
  else complain(failed);
  detail.isError = !isToast;
});
document.addEventListener("htmx:sendError", () => complain("The portal does not answer. Try again."));
document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.target === toasts && detail.xhr.status === 200) {
    const form = detail.requestConfig.elt;
    if (form.closest("dialog")) form.reset();
    form.closest("dialog")?.close();
  }
  expireToasts();
});

expireToasts();
rewordTimes(document);
showSelections();
const { live } = document.querySelector("main").dataset;
if (live) follow(live);
