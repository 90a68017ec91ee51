// Sends each chosen file to the service at once, by the tus protocol, so that it is still there after a reload.
// A file is stored data: its `name`, `size`, time `modified`, `kind` and `url`, whether it is `complete`, when it
// `expires`, and the `problem` for which it was refused.
import { attempt, persistently, Problem, remove } from "../core/api.js";
import { update } from "../core/state.js";
import { limiter, newId } from "../core/util.js";
import { explain } from "./messages.js";
import { knownFacts, loadFacts } from "./media.js";

const TUS = { "Tus-Resumable": "1.0.0" };
const CHUNK_BYTES = 8 << 20;
const transfers = new Map(); // By the file's id: its `blob`, the bytes `sent`, and a `controller`.
const inTurn = limiter(2); // A browser has six connections to the service, and the page needs the others.
const deleteInTurn = limiter(1); // Uploads may be waiting for the room that a deletion frees.

const isUpload = (file) => file.url?.startsWith("/v1/uploads/");

export const blobOf = (file) => transfers.get(file.id)?.blob;

export const shareSent = (file) => (file.complete ? 1 : (transfers.get(file.id)?.sent ?? 0) / (file.size || 1));

/** Whether the upload broke off with an earlier visit, so that the user must choose the file again. */
export const isPaused = (file) => !file.complete && !file.problem && !transfers.has(file.id);

/** Whether the service has dropped a complete upload, as it does after a day. */
export const hasExpired = (file) =>
  file.complete &&
  Boolean(file.size) &&
  ((isUpload(file) && file.expires < Date.now()) || knownFacts(file.url)?.problem?.status === 404);

export const isUploading = (file) => !file.complete && !file.problem && transfers.has(file.id);

export const isSameFile = (file, blob) =>
  file.name === blob.name && file.size === blob.size && file.modified === blob.lastModified;

/** A file with a `kind` is a photo or a video, as far as its name tells. Any other goes with one, as a log does. */
export function newFile(blob, kind = null) {
  const file = { isFile: true, id: newId(), name: blob.name, size: blob.size, modified: blob.lastModified, kind };
  upload(file, blob);
  return file;
}

/** A file that the service holds already. */
export const heldFile = ({ name, url }, kind = null) => ({ isFile: true, id: url, name, url, kind, complete: true });

/** Without a `blob`, the upload either turns out to be complete, or stays paused. */
export async function upload(file, blob) {
  const transfer = { blob, sent: 0, controller: new AbortController() };
  transfers.set(file.id, transfer);
  Object.assign(file, { complete: false, problem: null });
  try {
    if (!file.size) throw new Problem({ detail: "The file is empty." }, 422);
    if (!(await inTurn(() => persistently(() => sendRest(file, transfer))))) {
      if (transfers.get(file.id) === transfer) transfers.delete(file.id);
      return update();
    }
    if (file.kind) {
      const facts = await loadFacts(file.url);
      if (facts.problem) throw facts.problem;
      file.kind = facts.kind; // Its content counts for more than its name.
    }
    file.complete = true;
  } catch (error) {
    file.problem = error instanceof Problem ? explain(error) : "The file cannot be read. Choose it again.";
  }
  update();
}

/** Ask how much the service has, and send the rest. Return whether it then has the whole file. */
async function sendRest(file, transfer) {
  const { blob } = transfer;
  const { signal } = transfer.controller;
  const send = (url, method, headers, options) =>
    attempt(url, { method, headers: { ...TUS, ...headers }, signal, ...options });
  const unlessGone = (error) => (error.status === 404 ? null : Promise.reject(error));
  let answer = isUpload(file) && (await send(file.url, "HEAD").catch(unlessGone));
  if (!blob) return Boolean(answer) && Number(answer.getResponseHeader("Upload-Offset")) === file.size;
  if (!answer) {
    const name = btoa(String.fromCharCode(...new TextEncoder().encode(file.name)));
    answer = await send("/v1/uploads", "POST", { "Upload-Length": file.size, "Upload-Metadata": `filename ${name}` });
    file.url = answer.getResponseHeader("Location");
    update();
  }
  for (let offset; (offset = Number(answer.getResponseHeader("Upload-Offset"))) < file.size;) {
    // A file that has been moved or changed fails here. As a request's body, it would look like an outage.
    const body = await blob.slice(offset, offset + CHUNK_BYTES).arrayBuffer();
    const headers = { "Upload-Offset": offset, "Content-Type": "application/offset+octet-stream" };
    const onUpload = (bytes) => ((transfer.sent = offset + bytes), update());
    answer = await send(file.url, "PATCH", headers, { body, onUpload }).catch((error) => {
      if (error.status !== 409) throw error;
      return send(file.url, "HEAD");
    });
  }
  file.expires = Date.parse(answer.getResponseHeader("Upload-Expires"));
  return true;
}

/** Stop sending the file, and free its room on the service. */
export function discard(file) {
  transfers.get(file.id)?.controller.abort();
  transfers.delete(file.id);
  const { url } = file;
  if (isUpload(file)) deleteInTurn(() => remove(url, TUS));
}
