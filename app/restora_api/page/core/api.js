// Requests to the service. One that fails for a passing reason is sent again until it gets an answer.
import { state, update } from "./state.js";
import { sleep } from "./util.js";

const KEY = "restora.key";
const PASSING = [0, 408, 429, 502, 503, 504, 507];
const MAX_PAUSE_MS = 4000;
const SILENCE_MS = 120_000; // A connection that carries nothing for this long counts as broken.
const retrying = new Map(); // The cause for each request that is being retried.

export class Problem extends Error {
  constructor({ detail, field, code } = {}, status = 0) {
    super(detail ?? (status ? `The service answered with the error ${status}.` : "The service does not answer."));
    Object.assign(this, { field, code, status });
  }
}

export const key = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

/** Use another key, or none. The page starts afresh, since the key may be another owner's. */
export function changeKey(value, remember) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
  if (value) (remember ? localStorage : sessionStorage).setItem(KEY, value);
  location.reload();
}

/** Paths are made relative, for a proxy that serves the page under a prefix. */
export const relative = (path) => path.replace(/^\//, "");

export const withQuery = (path, query) => `${path}?${new URLSearchParams(query)}`;

/** Unlike fetch, XMLHttpRequest reports an upload's progress. A broken connection gives the status 0. */
function sendOnce(path, { method = "GET", body, headers = {}, signal, onUpload }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    let timer;
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(abort, SILENCE_MS);
    };
    request.open(method, relative(path));
    request.responseType = "blob";
    if (key()) request.setRequestHeader("Authorization", `Bearer ${key()}`);
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.onprogress = heard;
    request.upload.onprogress = (event) => (heard(), onUpload?.(event.loaded));
    request.onloadend = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      signal?.aborted ? reject(signal.reason) : resolve(request);
    };
    signal?.addEventListener("abort", abort);
    heard();
    request.send(body);
  });
}

/** One try. Without the right key it never returns, because entering one reloads the page. */
export async function attempt(path, options = {}) {
  const answer = await sendOnce(path, options);
  if (answer.status >= 200 && answer.status < 300) return answer;
  if (answer.status === 401) {
    if (!state.locked) update({ locked: true, dialog: { name: "key" } });
    return new Promise(() => {});
  }
  const explained = answer.response?.type === "application/problem+json" && answer.response.size;
  throw new Problem(explained ? JSON.parse(await answer.response.text()) : {}, answer.status);
}

/** Repeat `action` while it fails for a passing reason. A single failure is not worth telling the user. */
export async function persistently(action) {
  try {
    for (let failures = 0; ; failures++) {
      try {
        return await action();
      } catch (error) {
        const passes = PASSING.includes(error.status) && error.code !== "storage_refused";
        if (!(error instanceof Problem) || !(passes || (error.status === 500 && !failures))) throw error;
        if (failures) update({ trouble: retrying.set(action, error.message).get(action) });
        await sleep(Math.min(250 * 2 ** failures, MAX_PAUSE_MS));
      }
    }
  } finally {
    if (retrying.delete(action)) update({ trouble: [...retrying.values()].at(-1) ?? null });
  }
}

const request = (path, options) => persistently(() => attempt(path, options));

export const fetchBlob = async (path, options) => (await request(path, options)).response;

export const fetchJson = async (path, options) => JSON.parse(await (await fetchBlob(path, options)).text());

/** Delete something. If it is gone already, perhaps by an earlier try, that is as good. */
export async function remove(path, headers) {
  await request(path, { method: "DELETE", headers }).catch((error) => {
    if (error.status !== 404) throw error;
  });
}
