// Uploads what was dropped or picked, and shows how far that is and what the folder holds.

import { uploadFolder } from "../upload.js";
import { draft, save } from "./draft.js";
import { ask } from "../portal.js";

const byId = (id) => document.getElementById(id);
const PHASES = {
  waiting: "The portal does not answer. The upload goes on when it does.",
  unpacking: "Unpacking…",
  finishing: "Finishing…",
};

function sized(bytes) {
  const units = ["bytes", "KB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

const counted = (files) => `${files.toLocaleString("en")} file${files === 1 ? "" : "s"}`;

function say(title, detail, fraction) {
  byId("drop").classList.add("filled");
  byId("drop-title").textContent = title;
  byId("drop-detail").textContent = detail;
  byId("progress").hidden = fraction === undefined;
  byId("progress").value = fraction ?? 0;
}

export function fill(list, tag, texts) {
  const item = (textContent) => Object.assign(document.createElement(tag), { textContent });
  list.replaceChildren(...texts.map(item));
}

export function showFolder() {
  const { folder, unfinished } = draft;
  if (unfinished) say(unfinished, "This upload did not finish. Drop it again: it goes on where it stopped.");
  else if (folder) say(folder.name, `${counted(folder.files)} · ${sized(folder.bytes)} · uploaded`);
  if (!folder) return;
  fill(byId("folder-names"), "li", folder.names);
  byId("folder-names").hidden = Boolean(unfinished);
  for (const list of ["programs", "patterns", "tables"]) fill(byId(list), "option", folder[list]);
  byId("file").replaceChildren(...folder.descriptions.map((path) => new Option(path, path)));
  byId("file").value = draft.file;
  byId("file-choice").hidden = folder.descriptions.length < 2;
}

/** Where in the folder a further drop belongs, if it is one of the missing inputs or holds one. */
function placeOf(picked, missing) {
  const name = picked.isFolder ? picked.name : picked.files[0]?.path;
  if (!picked.isFolder && picked.files.length !== 1) return null;
  for (const path of missing) {
    const parts = path.split("/");
    const index = parts.lastIndexOf(name);
    if (index >= 0) return parts.slice(0, index + 1).join("/");
  }
  return null;
}

/** Decides whether what was picked is a new job folder, or goes into the present one. */
function placed(picked, missing, chosen) {
  const isAgain = picked.isFolder && picked.name === draft.folder?.name && !chosen;
  const place = isAgain ? null : (placeOf(picked, chosen ? [chosen] : missing) ?? chosen);
  const base = draft.folder?.id;
  if (place && !picked.isFolder && picked.files.length === 1) {
    return [{ files: [{ ...picked.files[0], path: place }] }, { base, unpack: false }];
  }
  if (place) return [picked, { base, at: place }];
  const isZip = picked.files.length === 1 && /\.zip$/i.test(picked.files[0].path);
  return [picked, picked.isFolder || isZip ? {} : { base }];
}

/** Resolves to whether the folder is a new one. `chosen` is the missing input it was dropped on. */
export async function upload(picked, { missing, chosen, signal }) {
  const [content, options] = placed(picked, missing, chosen);
  const name = options.base ? draft.folder.name : picked.name || "Your files";
  draft.unfinished = picked.name || name;
  save();
  const onProgress = ({ phase, fraction, files, totalFiles, bytes, totalBytes }) => {
    const sent = `${files.toLocaleString("en")} of ${counted(totalFiles)} · ${sized(bytes)} of ${sized(totalBytes)}`;
    say(draft.unfinished, PHASES[phase] ?? sent, fraction);
  };
  try {
    const { id, files, bytes } = await uploadFolder(content, { ...options, onProgress, signal });
    const survey = await ask(`/submit/folders/${id}/`, { signal });
    draft.folder = { id, name, files, bytes, ...survey };
  } catch (error) {
    if (options.base) draft.unfinished = ""; // the folder that it was to join is still whole
    throw error;
  }
  draft.unfinished = "";
  return !options.base;
}
