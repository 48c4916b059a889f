// Uploads what a person dropped or picked as a folder on the portal.

import { Link, UploadError } from "./upload/link.js";
import { sendAll } from "./upload/send.js";

export { filesFromDrop, filesFromInput } from "./upload/pick.js";
export { UploadError };

const MAX_ENTRIES = 100_000;

/**
 * Resolves to {id, files, bytes, sent}. Rejects with an UploadError, whose message is for the
 * person, or with the signal's reason. Calling it again with the same files resumes.
 *
 * base:       a folder that the new one extends; at: the directory for the new files
 * unpack:     false keeps a lone zip as a file
 * onProgress: gets {phase, fraction, files, totalFiles, bytes, totalBytes, sent}, where phase is
 *             "sending", "waiting" (for the portal to answer again), "unpacking" or "finishing"
 */
export async function uploadFolder(picked, options = {}) {
  const { base = null, at = "", unpack = true, onProgress, signal } = options;
  const directories = picked.directories ?? [];
  checkCount(picked.files.length + directories.length);

  const failure = new AbortController();
  const meter = new Meter(picked.files, onProgress);
  const link = new Link(AbortSignal.any([failure.signal, ...(signal ? [signal] : [])]), meter);
  try {
    const files = await sendAll(picked, link, meter);
    const zipped = unpack && isLoneZip(picked);
    const content = zipped
      ? { zip: { sha256: files[0].sha256, name: files[0].path } }
      : { files, directories };
    meter.enter(zipped ? "unpacking" : "finishing");
    const folder = await link.ask("folders/", { ...content, base, at: at ?? "" }, { slow: true });
    return { ...folder, sent: meter.sent };
  } catch (error) {
    meter.stop();
    failure.abort(error); // ends the requests that ran beside the one that failed
    throw error;
  }
}

function isLoneZip({ files, isFolder }) {
  return !isFolder && files.length === 1 && /\.zip$/i.test(files[0].path);
}

function checkCount(count) {
  if (count === 0) {
    throw new UploadError("There are no files in that. Drop a folder, some files or a zip.", "empty");
  }
  if (count > MAX_ENTRIES) {
    throw new UploadError(
      `The folder has ${count.toLocaleString("en")} entries; it may have ` +
        `${MAX_ENTRIES.toLocaleString("en")}. Pack small files into an archive that the job unpacks.`,
      "too_many_files",
    );
  }
}

class Meter {
  sent = 0;
  #phase = "sending";
  #waiting = false;
  #files = 0;
  #bytes = 0;
  #current = 0;
  #totals;
  #listener;

  constructor(files, listener) {
    const totalBytes = files.reduce((sum, { file }) => sum + file.size, 0);
    this.#totals = { totalFiles: files.length, totalBytes };
    this.#listener = listener;
    this.#report();
  }

  enter(phase) {
    this.#phase = phase;
    this.#report();
  }

  wait(waiting) {
    if (waiting === this.#waiting) return;
    this.#waiting = waiting;
    this.#report();
  }

  /** How far the large file under way has come. */
  reach(bytes) {
    this.#current = bytes;
    this.#report();
  }

  finish(files, bytes) {
    this.#files += files;
    this.#bytes += bytes;
    this.reach(0);
  }

  stop() {
    this.#listener = undefined;
  }

  #report() {
    const { totalFiles, totalBytes } = this.#totals;
    const bytes = this.#bytes + this.#current;
    // A file costs about as much time as this many bytes, so that the bar moves evenly.
    const weight = 32 * 1024;
    this.#listener?.({
      phase: this.#waiting ? "waiting" : this.#phase,
      fraction: (bytes + this.#files * weight) / (totalBytes + totalFiles * weight || 1),
      files: this.#files,
      bytes,
      sent: this.sent,
      ...this.#totals,
    });
  }
}
