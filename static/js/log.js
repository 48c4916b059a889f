// A job's output, as it is written.

import { keepConnected } from "./socket.js";

const MAX_CHARACTERS = 400_000;
const COLOUR_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

// As on a terminal, a carriage return starts its line again, so a progress bar stays one line.
function asShown(text) {
  const lines = text.replace(COLOUR_CODES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

function follow(card, stream) {
  const { job, attempt } = card.dataset;
  const screen = card.querySelector("pre");
  const link = card.querySelector("a");
  let written = "";
  let cut = false;

  function draw() {
    const atEnd = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 30;
    const [shown, before] = [asShown(written), screen.firstChild];
    // Appending keeps what the reader has selected.
    if (before && shown.startsWith(before.data)) before.appendData(shown.slice(before.length));
    else screen.textContent = shown;
    if (atEnd) screen.scrollTop = screen.scrollHeight;
  }

  function show(message) {
    const anew = "start" in message;
    if (anew) [written, cut] = ["", message.start > 0];
    written += message.text;
    if (written.length > MAX_CHARACTERS) [written, cut] = [written.slice(-MAX_CHARACTERS / 2), true];
    if (anew || message.text) draw();
    const silent = message.open ? "Nothing written yet." : `The job wrote nothing to ${stream}.`;
    screen.dataset.empty = message.attempt ? silent : "Output appears here once the job starts.";
    card.querySelector("[data-cut]").hidden = !cut;
    link.hidden = message.open || !written;
    link.href = `/jobs/${job}/${stream}?attempt=${message.attempt}`;
  }

  screen.textContent = "";
  return keepConnected(() => `/live/jobs/${job}/log/?stream=${stream}&attempt=${attempt}`, show);
}

const card = document.getElementById("log");
if (card) {
  const tabs = card.querySelectorAll(".tabs button");
  let stop = follow(card, "stdout");
  for (const tab of tabs) {
    tab.addEventListener("click", () => {
      stop();
      stop = follow(card, tab.value);
      for (const each of tabs) each.setAttribute("aria-current", each === tab);
    });
  }
}
