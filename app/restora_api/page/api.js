// Requests to the service. If it answers 401, the user is asked for an API key.
import { $ } from "./dom.js";

const UNREACHABLE = "The service does not answer. Check that it is running, and try again.";

export class Problem extends Error {
  constructor(message, status = 0, field = null) {
    super(message);
    this.status = status;
    this.field = field;
  }
}

export const key = () => sessionStorage.getItem("key");

let keyPrompt = null;

function askForKey() {
  keyPrompt ??= new Promise((resolve) => {
    const dialog = $("key-dialog");
    $("key-hint").textContent = key() ? "That key was not accepted." : "Its operator has one. It is kept until you close this tab.";
    $("key").value = dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("key", $("key").value.trim());
      keyPrompt = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return keyPrompt;
}

/** Unlike fetch, XMLHttpRequest reports an upload's progress. */
function send(path, { method = "GET", body, headers = {}, signal, onUpload }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open(method, path.replace(/^\//, "")); // Relative, for a proxy that serves us under a prefix.
    request.responseType = "blob";
    if (key()) request.setRequestHeader("Authorization", `Bearer ${key()}`);
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onUpload?.(event.loaded / event.total);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Problem(UNREACHABLE));
    request.onabort = () => reject(signal?.reason);
    request.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    request.send(body);
  });
}

export async function fetchBlob(path, options = {}) {
  for (;;) {
    const answer = await send(path, options);
    if (answer.status < 300) return answer.response;
    if (answer.status !== 401) {
      const explained = answer.response.type === "application/problem+json";
      const { detail, field } = explained ? JSON.parse(await answer.response.text()) : {};
      throw new Problem(detail ?? `The service answered ${answer.status}.`, answer.status, field);
    }
    if (!(await askForKey())) throw new Problem("This service needs an API key.", 401);
  }
}

export const fetchJson = async (path, options) => JSON.parse(await (await fetchBlob(path, options)).text());

/** Poll the job until it ends, and return it. Polling continues while the service restarts. */
export async function pollUntilFinished(job, signal, onChange) {
  while (["queued", "running"].includes(job.status)) {
    const gap = new Promise((resolve) => setTimeout(resolve, 400));
    try {
      job = await fetchJson(`/v1/jobs/${job.id}`, { headers: { Prefer: "wait=0.5" }, signal });
      onChange(job);
    } catch (error) {
      if (!(error instanceof Problem && [0, 429, 502, 503, 504].includes(error.status))) throw error;
      onChange(null);
    }
    if (!job.finished_at) await gap;
  }
  return job;
}

/** An image that this browser can show: the file itself, or else the service's JPEG of it. */
export async function displayableImage(file, signal) {
  try {
    (await createImageBitmap(file)).close();
    return file;
  } catch {
    const body = new FormData();
    body.append("image", file);
    body.append("max_side", 65500); // Motion is drawn in the pixels of the photo, so it must keep its size.
    return fetchBlob("/v1/preview", { method: "POST", body, signal });
  }
}
