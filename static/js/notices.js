// Keeps the bell current, also in a hidden tab, and tells the desktop where that is allowed.

import { ask } from "./portal.js";

const PAUSE_MS = 30_000;
const bell = document.getElementById("bell");
const button = document.getElementById("allow-notifications");
// A page served over plain HTTP from another host may not notify.
const permission = () => (window.isSecureContext && window.Notification?.permission) || "denied";

function announce(notice) {
  if (permission() !== "granted") return;
  // With the tag, several open tabs show it once.
  const shown = new Notification("Roost", { body: notice.message, tag: `notice-${notice.id}` });
  shown.onclick = () => {
    window.focus();
    location.assign(`/batches/${notice.batch}/`);
  };
}

async function look() {
  const { results } = await ask("/api/v1/notices/?unseen=true");
  const fresh = results.filter((notice) => notice.id > Number(bell.dataset.newest));
  fresh.slice(0, 3).forEach(announce);
  if (fresh.length) bell.dataset.newest = fresh[0].id;
  Object.assign(bell.querySelector("b"), { textContent: results.length, hidden: !results.length });
}

if (bell) setInterval(() => look().catch(() => {}), PAUSE_MS); // the next look may succeed
if (button) {
  button.hidden = permission() !== "default";
  button.onclick = async () => (button.hidden = (await Notification.requestPermission()) !== "default");
}
