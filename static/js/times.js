// Words <time data-form> elements in the reader's zone, and keeps them current.

// Ages are counted on the portal's clock, so that a wrong one here does not show.
const skew = (document.documentElement.dataset.now * 1000 + 500) - Date.now();
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["minute", 60]];

function secondsSince(moment) {
  return (Date.now() + skew - moment) / 1000;
}

const FORMS = {
  relative(moment) {
    const seconds = -secondsSince(moment);
    const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
    return unit ? relative.format(Math.round(seconds / length), unit).replace(".", "") : "just now";
  },
  elapsed(moment) {
    const seconds = Math.max(0, Math.floor(secondsSince(moment)));
    const minutes = Math.floor(seconds / 60);
    if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
    return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
  },
  clock(moment) {
    const today = moment.toDateString() === new Date().toDateString();
    return moment.toLocaleString([], { timeStyle: "medium", dateStyle: today ? undefined : "medium" });
  },
};

export function rewordTimes(root) {
  for (const time of root.querySelectorAll("time[data-form]")) {
    const moment = new Date(time.dateTime);
    const text = FORMS[time.dataset.form](moment);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= moment.toLocaleString();
  }
}

setInterval(() => document.hidden || rewordTimes(document), 1000);
