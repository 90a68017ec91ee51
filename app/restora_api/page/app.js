// The page's flow: choose files and a task, run the job, show the result.
import { fetchBlob, fetchJson, pollUntilFinished, key, Problem, displayableImage } from "./api.js";
import { $, element, titled } from "./dom.js";
import { control, curl, loadChoices, markInvalidField, request, showFields } from "./fields.js";
import { clearResult, showResult } from "./result.js";
import { isVideo, loadTasks, taskFor, TASKS, variantFor } from "./tasks.js";
import * as videos from "./videos.js";
import * as viewer from "./viewer.js";

const EXTENSIONS = { photo: "image/*,.heic,.heif,.hif,.tif,.tiff", video: "video/*,.mkv,.mts,.m2ts,.ts" };

let task;
let files = [];
let loading = new AbortController();
let running = new AbortController();

function showError(error) {
  for (const input of document.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
  $("error").hidden = !error;
  $("error").textContent = error ? markInvalidField(task, error) : "";
  if (error) $("error").scrollIntoView({ block: "nearest" });
}

/** An event handler whose failures the user gets to see. */
const showingErrors = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    if (error?.name !== "AbortError") showError(error);
  }
};

function refresh() {
  $("chosen").textContent = files.length > 1 ? `${files.length} files, from ${files[0].name}` : (files[0]?.name ?? TASKS[task].takes);
  $("empty").hidden = files.length > 0;
  $("command").hidden = !files.length;
  if (files.length) $("curl").textContent = curl(task, request(task, files), Boolean(key()));
  $("copy").textContent = "Copy";
}

function resetResult() {
  running.abort();
  showError(null);
  clearResult();
  viewer.showResult(null);
  videos.showResult(null);
}

function setTask(name) {
  resetResult();
  task = $("form").elements.task.value = name;
  $("about").textContent = TASKS[task].about;
  $("run").textContent = titled(task);
  $("files").accept = TASKS[task].variants.map((x) => EXTENSIONS[x.noun]).join();
  viewer.allowDrawing(TASKS[task].drawn_field in variantFor(task, files).fields);
  $("sample").hidden = !TASKS[task].sample;
  showFields(task, files);
  refresh();
}

async function setFiles(chosen) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  files = chosen;
  setTask(files.length ? taskFor(files, task) : task); // This resets the options, which described the previous file.
  const video = files.length && variantFor(task, files).input === "video";
  videos.showInput(video ? files[0] : null);
  await viewer.showInput(null);
  if (!files.length || video) return;
  const image = await displayableImage(files[0], signal);
  signal.throwIfAborted();
  await viewer.showInput(image);
}

async function trySample() {
  const { sample } = TASKS[task];
  const fetched = async (name) => {
    const blob = await fetchBlob(`/samples/${name}`);
    return new File([blob], name, { type: blob.type });
  };
  await setFiles(await Promise.all(sample.files.map(fetched)));
  for (const [name, value] of Object.entries(sample.fields ?? {})) control(name).value = value;
  if (sample.reference) {
    const transfer = new DataTransfer();
    transfer.items.add(await fetched(sample.reference));
    control("reference").files = transfer.files;
  }
  refresh();
  await run();
}

function showStage(text, share) {
  $("stage").textContent = text;
  if (share) $("progress").value = share;
  else $("progress").removeAttribute("value");
}

function showJob(job) {
  if (!job) showStage("Waiting for the service to answer");
  else if (job.status !== "queued") showStage("Working", job.progress);
  else showStage(job.queue_position ? `Queued behind ${job.queue_position}` : "Waiting for a worker");
}

async function run() {
  resetResult();
  if (!files.length) throw new Problem(`${TASKS[task].takes} is needed first. Choose a file, or try a sample.`);
  const controller = (running = new AbortController());
  const { signal } = controller;
  const body = new FormData();
  for (const part of request(task, files)) body.append(...part);
  const fromKeyboard = $("form").contains(document.activeElement);
  $("running").hidden = false;
  $("run").disabled = true;
  showStage("Uploading");
  $("running").scrollIntoView({ block: matchMedia("(max-width: 52rem)").matches ? "start" : "nearest" });
  if (fromKeyboard) $("cancel").focus({ preventScroll: true });
  try {
    // Once the upload is complete a job may exist, so Cancel then waits for its id and cancels it.
    const upload = new AbortController();
    let sent = 0;
    signal.addEventListener("abort", () => sent < 1 && upload.abort());
    const onUpload = (share) => showStage("Uploading", (sent = share));
    let job = await fetchJson(`/v1/${task}`, { method: "POST", body, signal: upload.signal, onUpload });
    const cancel = () => job.finished_at || fetchBlob(`/v1/jobs/${job.id}/cancel`, { method: "POST" }).catch(() => {});
    signal.aborted ? cancel() : signal.addEventListener("abort", cancel);
    job = await pollUntilFinished(job, signal, showJob);
    if (job.status !== "succeeded") throw new Problem(job.error?.message ?? "The job was cancelled.", 0, job.error?.field);
    showStage("Fetching the result");
    const result = await fetchBlob(job.result_url, { signal });
    const image = result.type.startsWith("image/") ? await displayableImage(result, signal) : null;
    signal.throwIfAborted();
    viewer.showResult(image);
    if (result.type.startsWith("video/")) videos.showResult(result);
    await showResult(job, result, files[0].name, signal);
  } finally {
    if (running === controller) {
      const hadFocus = document.activeElement === $("cancel");
      $("running").hidden = true;
      $("run").disabled = false;
      if (hadFocus) ["split", "play", "download", "run"].map($).find((x) => x.offsetParent).focus({ preventScroll: true });
    }
  }
}

async function start() {
  const [document, { models }, { galleries }] = await Promise.all(["/openapi.json", "/v1/models", "/v1/galleries"].map((path) => fetchJson(path)));
  loadTasks(document);
  loadChoices(models, galleries);
  for (const name in TASKS) {
    const input = element("input", { type: "radio", name: "task", value: name });
    input.onchange = showingErrors(() => {
      const filesUnsuited = files.length && (taskFor(files, name) !== name || (variantFor(name, files).input === "video") !== files.some(isVideo));
      setTask(name);
      if (filesUnsuited) return setFiles([]);
    });
    $("tasks").append(element("label", {}, input, titled(name)));
  }
  setTask(Object.keys(TASKS)[0]);
  listen();
}

function listen() {
  const chooseFiles = (list) => list.length && setFiles([...list].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true })));
  $("files").onchange = showingErrors(async () => {
    const chosen = [...$("files").files];
    $("files").value = "";
    await chooseFiles(chosen);
  });
  document.onpaste = showingErrors((event) => chooseFiles(event.clipboardData.files));
  document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = showingErrors((event) => {
    document.body.classList.remove("dragging");
    if (event.target.matches?.(".field [type=file]")) return; // The file is for an option, such as a gyro log.
    event.preventDefault();
    return chooseFiles(event.dataTransfer.files);
  });
  $("form").oninput = (event) => {
    if (event.target === control(TASKS[task].drawn_field)) viewer.clearArrow();
    if (event.target.closest(".field")) refresh();
  };
  viewer.events.addEventListener("motion", ({ detail }) => {
    control(TASKS[task].drawn_field).value = `{"shift": [${detail.shift.join(", ")}]}`;
    refresh();
  });
  $("sample").onclick = showingErrors(trySample);
  $("cancel").onclick = () => running.abort();
  $("copy").onclick = async () => {
    getSelection().selectAllChildren($("curl"));
    await navigator.clipboard?.writeText($("curl").textContent); // Browsers offer the clipboard only over HTTPS or on localhost.
    $("copy").textContent = navigator.clipboard ? "Copied" : "Selected: copy it now";
  };
}

$("form").onsubmit = showingErrors((event) => {
  event.preventDefault();
  return $("tasks").elements.length ? run() : start();
});
$("run").textContent = "Connect";
showingErrors(start)();
