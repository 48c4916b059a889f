// What was typed and uploaded. It lives in this tab's storage until it becomes a batch.

export const form = document.getElementById("draft");
const STORED = `roost-draft-${form.dataset.user}`;

function newKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export const draft = {
  key: newKey(), // sending twice with one key makes one batch
  folder: null, // {id, name, files, bytes} and what the portal's survey found in it
  file: "job.sub", // the description in the editor
  original: "", // its text in the folder
  unfinished: "", // the name of an upload that is under way
};

export function renewKey() {
  draft.key = newKey();
  save();
}

function typed() {
  const { csrfmiddlewaretoken, ...fields } = Object.fromEntries(new FormData(form));
  return fields;
}

export function fields() {
  return { ...typed(), key: draft.key, folder: draft.folder.id, file: draft.file };
}

export function save() {
  try {
    sessionStorage.setItem(STORED, JSON.stringify({ draft, typed: typed() }));
  } catch {
    // Storage is full or switched off. The page still works, until it is reloaded.
  }
}

export function restore() {
  const stored = JSON.parse(sessionStorage.getItem(STORED));
  if (!stored) return;
  Object.assign(draft, stored.draft);
  for (const [name, value] of Object.entries(stored.typed)) {
    const field = form.elements.namedItem(name);
    if (field?.type === "checkbox") field.checked = true;
    else if (field) field.value = value;
  }
}

export function forget() {
  sessionStorage.removeItem(STORED);
}
