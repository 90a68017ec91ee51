// The files that the service holds: their facts, pictures of them, and saving them.
import { fetchBlob, fetchJson, key, relative, withQuery } from "../core/api.js";
import { update } from "../core/state.js";

const requested = new Map();
const known = new Map();

/** A file's kind and size, or else the `problem` for which the service refuses it. */
export function loadFacts(url) {
  if (!requested.has(url)) {
    const answer = fetchJson(withQuery("/v1/page/facts", { file: url })).catch((problem) => ({ problem }));
    requested.set(url, answer);
    answer.then((facts) => (known.set(url, facts), update()));
  }
  return requested.get(url);
}

export const knownFacts = (url) => known.get(url);

/** The same for a view. It gets nothing at first, and is rendered again when they arrive. */
export function factsOf(url) {
  loadFacts(url);
  return known.get(url);
}

export const fetchPicture = (url, side, signal) =>
  fetchBlob(withQuery("/v1/page/picture", { file: url, side }), { signal });

/** Save a file. A link cannot carry a key, so with one the file passes through the page. */
export async function download(path, name) {
  const href = key() ? URL.createObjectURL(await fetchBlob(path)) : relative(path);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 600_000);
}
