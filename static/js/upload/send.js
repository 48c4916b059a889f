// Sends the content that the portal lacks: small files in packs, large ones in chunks.

import { offerFor, read } from "./identify.js";

const MAX_PACKED_FILE_BYTES = 2 ** 20;
const PACK_BYTES = 8 * 2 ** 20;
const PACK_FILES = 500;
const PACKS_AT_ONCE = 3; // one is read while another travels
const CHUNK_BYTES = 32 * 2 ** 20;

/** Resolves to the manifest's files: [{path, sha256, size}]. */
export async function sendAll({ name = "", files }, link, meter) {
  const entries = [];
  const packs = inPacks(files.filter(({ file }) => file.size <= MAX_PACKED_FILE_BYTES));
  const work = async () => {
    for (const pack of packs) entries.push(...(await sendPack(pack, name, link, meter)));
  };
  await Promise.all(Array.from({ length: PACKS_AT_ONCE }, work));
  for (const item of files.filter(({ file }) => file.size > MAX_PACKED_FILE_BYTES)) {
    entries.push(await sendLarge(item, name, link, meter));
  }
  return entries;
}

function* inPacks(items) {
  let pack = [];
  let bytes = 0;
  for (const item of items) {
    if (pack.length === PACK_FILES || bytes + item.file.size > PACK_BYTES) {
      yield pack;
      [pack, bytes] = [[], 0];
    }
    pack.push(item);
    bytes += item.file.size;
  }
  if (pack.length) yield pack;
}

async function sendPack(items, folderName, link, meter) {
  const files = await Promise.all(
    items.map(async (item) => {
      const content = await read(item);
      return { path: item.path, content, offer: await offerFor(item, folderName, content) };
    }),
  );
  const known = await knownHashes(files.map(({ offer }) => offer), link);
  const needed = new Map(files.map((file) => [identity(file.offer), file]));
  for (const key of known.keys()) needed.delete(key);
  if (needed.size) {
    const body = packBody([...needed.values()]);
    const { sha256s } = await link.persist(() => link.request("POST", "blobs/pack", body));
    [...needed.keys()].forEach((key, index) => known.set(key, sha256s[index]));
    meter.sent += totalSize([...needed.values()]);
  }
  meter.finish(files.length, totalSize(files));
  return files.map(({ path, offer }) => ({
    path,
    sha256: known.get(identity(offer)),
    size: offer.size,
  }));
}

function identity(offer) {
  return offer.sha256 ?? offer.fingerprint;
}

function totalSize(files) {
  return files.reduce((sum, { content }) => sum + content.length, 0);
}

/** From identity to hash, for those that the portal has. Small files are all of one kind. */
async function knownHashes(offers, link) {
  const keys = offers.map(identity);
  if (offers[0].sha256) {
    const missing = new Set((await link.ask("blobs/missing", { sha256s: keys })).sha256s);
    return new Map(keys.filter((key) => !missing.has(key)).map((key) => [key, key]));
  }
  const { sha256s } = await link.ask("blobs/recall", { fingerprints: keys });
  return new Map(keys.map((key, index) => [key, sha256s[index]]).filter(([, sha256]) => sha256));
}

/** The index's length, the index, and then the files, end to end. */
function packBody(files) {
  const index = new TextEncoder().encode(JSON.stringify(files.map(({ offer }) => offer)));
  const length = new DataView(new ArrayBuffer(4));
  length.setUint32(0, index.length);
  return new Blob([length, index, ...files.map(({ content }) => content)]);
}

async function sendLarge(item, folderName, link, meter) {
  const offer = await offerFor(item, folderName);
  const sha256 = await link.persist(async () => {
    // To a request, a file that has changed looks like a broken connection.
    await read(item, 0, 1);
    let state = await link.post("blobs/uploads", offer);
    while (!state.sha256) state = await sendChunk(item.file, state, link, meter);
    return state.sha256;
  });
  meter.finish(1, offer.size);
  return { path: item.path, sha256, size: offer.size };
}

async function sendChunk(file, { id, received }, link, meter) {
  meter.reach(received);
  const chunk = file.slice(received, received + CHUNK_BYTES);
  const state = await link.request("PATCH", `blobs/uploads/${id}`, chunk, {
    headers: { "Upload-Offset": received },
    onSent: (bytes) => meter.reach(received + bytes),
  });
  meter.sent += chunk.size;
  link.advanced();
  return state;
}
