// Applies the portal's updates to a page. A message has `html`, the parts that changed, by id,
// and `order`, the ids in each region whose list changed. The first after connecting has all.

import { arrange, morph } from "./morph.js";
import { showSelections } from "./selection.js";
import { keepConnected } from "./socket.js";
import { rewordTimes } from "./times.js";

const WORDS = { live: "Live", lost: "Reconnecting…", crowded: "Not live: close some pages" };

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  rewordTimes(template.content);
  return template.content.firstElementChild;
}

function apply({ html = {}, order = {} }) {
  const arrived = new Map();
  for (const [id, text] of Object.entries(html)) {
    const present = document.getElementById(id);
    if (present) morph(present, parse(text));
    else arrived.set(id, parse(text));
  }
  for (const [region, ids] of Object.entries(order)) {
    const parts = ids.map((id) => arrived.get(id) ?? document.getElementById(id));
    arrange(document.getElementById(region), parts);
  }
  showSelections();
}

function showState(state) {
  const status = document.getElementById("live-status");
  if (!status || status.dataset.state === state) return;
  status.dataset.state = state;
  status.textContent = WORDS[state];
}

export function follow(path) {
  keepConnected(() => path, apply, showState);
}
