// Says which content a file has, so that the portal can tell whether it needs it.

import { unreadable } from "./link.js";

// crypto.subtle hashes only what is whole in memory, and plain-HTTP pages do not have it.
const MAX_HASHED_BYTES = 64 * 2 ** 20;
const SAMPLE_BYTES = 64 * 2 ** 10;

export async function read({ path, file }, start = 0, end = file.size) {
  const part = start === 0 && end === file.size ? file : file.slice(start, end);
  const buffer = await part.arrayBuffer().catch(() => null);
  if (buffer?.byteLength !== end - start) throw unreadable(path);
  return new Uint8Array(buffer);
}

/** {name, size} with a sha256 or else a fingerprint. `content` is the file's, if already read. */
export async function offerFor(item, folderName, content) {
  const { path, file } = item;
  const offer = { name: path, size: file.size };
  if (crypto.subtle && file.size <= MAX_HASHED_BYTES) {
    const digest = await crypto.subtle.digest("SHA-256", content ?? (await read(item)));
    return { ...offer, sha256: hex(new Uint8Array(digest)) };
  }
  // Archives and build tools give many files one time, so some of the content counts too.
  const pieces = content ? [content] : await samples(item);
  const traits = [folderName, path, file.size, file.lastModified, ...pieces.map(checksum)];
  return { ...offer, fingerprint: JSON.stringify(traits) };
}

function samples(item) {
  const last = item.file.size - SAMPLE_BYTES;
  const starts = [0, Math.floor(last / 2), last];
  return Promise.all(starts.map((start) => read(item, start, start + SAMPLE_BYTES)));
}

/** 32-bit FNV-1a. */
function checksum(bytes) {
  let sum = 0x811c9dc5;
  for (let index = 0; index < bytes.length; index++) sum = Math.imul(sum ^ bytes[index], 0x01000193);
  return sum >>> 0;
}

function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
