// Starts the page, and listens for what may happen anywhere on it.
import { fetchJson } from "./core/api.js";
import { render } from "./core/dom.js";
import { readPlace } from "./core/place.js";
import { state, update, updateView, watch } from "./core/state.js";
import { restoreAndKeep } from "./core/storage.js";
import "./elements/clip-player.js";
import "./elements/photo-viewer.js";
import "./elements/stored-picture.js";
import { loadModelsAndGalleries } from "./model/galleries.js";
import { droppedFiles, takeFiles } from "./model/intake.js";
import { cancel, followJobs, loadBatch, loadRecent, loadRuns, refresh } from "./model/jobs.js";
import { explain } from "./model/messages.js";
import { drain } from "./model/sending.js";
import { currentJob, filesOf } from "./model/subjects.js";
import { isPaused, isUploading, upload } from "./model/uploads.js";
import { shell } from "./views/shell.js";
import { undoStroke } from "./views/viewer.js";

const storedFiles = () => Object.values(state.subjects).flatMap(({ entries }) => entries.flatMap(filesOf));

async function loadPlace() {
  const { job, batch } = state.place;
  if (batch) await loadBatch(batch);
  if (job) await refresh([job]);
  if (currentJob()) await Promise.all([loadRuns(currentJob()), loadModelsAndGalleries()]);
}

function listen() {
  addEventListener("hashchange", () => {
    readPlace();
    loadPlace();
  });
  addEventListener("focus", () => Promise.all([loadRecent(), loadModelsAndGalleries()]));
  addEventListener("beforeunload", (event) => storedFiles().some(isUploading) && event.preventDefault());
  addEventListener("paste", ({ clipboardData: { files } }) => files.length && !state.dialog && takeFiles([...files]));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (!state.dragging) update({ dragging: true });
  });
  addEventListener("dragleave", (event) => event.relatedTarget || update({ dragging: false }));
  addEventListener("drop", async (event) => {
    update({ dragging: false });
    if (event.defaultPrevented || !event.dataTransfer.files.length) return; // A control has taken the files.
    event.preventDefault();
    if (!state.dialog) takeFiles(await droppedFiles(event.dataTransfer));
  });
  addEventListener("keydown", (event) => {
    if (state.dialog || state.question) return;
    if (event.key === "Escape" && (state.view.drawing || state.view.enlarged))
      updateView({ drawing: false, enlarged: false });
    if (event.key === "z" && (event.ctrlKey || event.metaKey) && state.view.drawing && !event.target.matches("input"))
      undoStroke();
  });
}

async function start() {
  const setup = await fetchJson("/v1/page/setup");
  restoreAndKeep(setup.owner);
  storedFiles()
    .filter((file) => isPaused(file) && file.url)
    .forEach((file) => upload(file, null)); // All of it may have arrived.
  readPlace();
  update({ setup });
  listen();
  followJobs();
  cancel(state.cancelling);
  Object.values(state.subjects)
    .filter(({ outbox }) => outbox)
    .forEach(drain);
  const [olderJobs] = await Promise.all([loadRecent(), loadPlace(), loadModelsAndGalleries()]);
  update({ olderJobs });
}

// Whatever action fails, the user is told.
addEventListener("unhandledrejection", (event) => {
  if (event.reason?.name === "AbortError") return event.preventDefault();
  update({ failure: explain(event.reason) });
  if (event.reason.status) event.preventDefault();
});
watch(() => render(document.querySelector("#app"), shell()));
update();
start();
