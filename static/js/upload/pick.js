// Turns a drop or a file input into {name, files: [{path, file}], directories, isFolder}.
// A lone folder gives its name, and the paths are those inside it.

import { unreadable } from "./link.js";

/** Call it within the drop event: the browser empties dataTransfer afterwards. */
export async function filesFromDrop(dataTransfer) {
  const dropped = [...dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const picked = { files: [], directories: [] };
  if (dropped.length === 1 && dropped[0].entry?.isDirectory) {
    await addDirectory(picked, dropped[0].entry, "");
    return finished(picked, dropped[0].entry.name);
  }
  for (const { entry, file } of dropped) {
    if (entry?.isDirectory) await addDirectory(picked, entry, entry.name);
    else if (file) picked.files.push({ path: file.name, file });
  }
  return finished(picked);
}

/** An input does not tell of empty directories. */
export function filesFromInput(input) {
  const files = [...input.files].map((file) => ({
    path: file.webkitRelativePath || file.name,
    file,
  }));
  const top = files[0]?.path.split("/")[0];
  if (!files.length || !files.every(({ path }) => path.startsWith(`${top}/`))) {
    return finished({ files, directories: [] });
  }
  for (const item of files) item.path = item.path.slice(top.length + 1);
  return finished({ files, directories: [] }, top);
}

function finished({ files, directories }, folderName) {
  files.sort((a, b) => (a.path < b.path ? -1 : 1));
  const fileName = files.length === 1 ? files[0].path.replace(/(?<=.)\.[^.]*$/, "") : "";
  return { name: folderName ?? fileName, files, directories, isFolder: folderName !== undefined };
}

async function addDirectory(picked, directory, path) {
  const reader = directory.createReader();
  let empty = true;
  // Each call gives at most 100 entries.
  for (;;) {
    const entries = await read(path || directory.name, (...ends) => reader.readEntries(...ends));
    if (!entries.length) break;
    empty = false;
    await Promise.all(entries.map((entry) => addEntry(picked, entry, path)));
  }
  if (empty && path) picked.directories.push(path);
}

async function addEntry(picked, entry, parent) {
  const path = parent ? `${parent}/${entry.name}` : entry.name;
  if (entry.isDirectory) await addDirectory(picked, entry, path);
  else picked.files.push({ path, file: await read(path, (...ends) => entry.file(...ends)) });
}

function read(path, start) {
  return new Promise((resolve, reject) => start(resolve, () => reject(unreadable(path))));
}
