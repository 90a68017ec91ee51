// The owner's jobs: listing them, following those that are unfinished, and cancelling and deleting them.
import { fetchJson, remove, withQuery } from "../core/api.js";
import { state, update, until } from "../core/state.js";
import { sleep } from "../core/util.js";

const POLL_MS = 500;
const MAX_NAMED = 50;
const deleted = new Set();
const loadedBatches = new Set();

// The page's labels in a job's metadata.
export const batchOf = (job) => job.metadata["page.batch"];
export const sourceOf = (job) => job.metadata["page.source"] ?? job.id; // The runs on one file share this.
export const subjectIdOf = (job) => job.metadata["page.subject"];
export const isPreview = (job) => "page.preview" in job.metadata;

export const isFinished = (job) => Boolean(job.finished_at);

export const isGone = (id) => deleted.has(id);

export const newestFirst = () => [...state.jobs.values()].sort((a, b) => b.created - a.created);

export const jobsOfBatch = (id) =>
  newestFirst()
    .filter((job) => batchOf(job) === id)
    .reverse();

export const runsBeside = (job) => newestFirst().filter((other) => other !== job && sourceOf(other) === sourceOf(job));

function remember(jobs) {
  for (const job of jobs) {
    // Answers can overtake each other, and an old one must not revive a job.
    if (deleted.has(job.id) || (state.jobs.get(job.id)?.finished_at && !isFinished(job))) continue;
    state.jobs.set(job.id, { ...job, created: Date.parse(job.created_at) });
    if (batchOf(job) && !loadedBatches.has(batchOf(job))) loadBatch(batchOf(job));
  }
  update();
}

function forget(id) {
  deleted.add(id);
  state.jobs.delete(id);
  delete state.subjects[id];
  update();
}

async function loadAll(filter) {
  for (let cursor = ""; cursor !== null;) {
    const page = await fetchJson(withQuery("/v1/page/jobs", { ...filter, cursor }));
    remember(page.jobs);
    cursor = page.next;
  }
}

export async function loadBatch(id) {
  loadedBatches.add(id);
  await loadAll({ batch: id });
  if (jobsOfBatch(id).length) deleted.delete(id);
  else forget(id);
}

export const loadRuns = (job) => loadAll({ source: sourceOf(job) });

/** Load a page of the listing, and return the cursor of the next. */
export async function loadRecent(cursor = "") {
  const page = await fetchJson(withQuery("/v1/page/jobs", { cursor }));
  remember(page.jobs);
  return page.next;
}

export async function refresh(ids) {
  const { jobs } = await fetchJson(
    withQuery(
      "/v1/page/jobs/named",
      ids.map((id) => ["id", id]),
    ),
  );
  remember(jobs);
  ids.filter((id) => !jobs.some((job) => job.id === id)).forEach(forget);
}

/** Poll the job that is shown, and the oldest of the others, which are the next to change. */
export async function followJobs() {
  const unfinished = () =>
    newestFirst()
      .filter((job) => !isFinished(job))
      .map((job) => job.id)
      .reverse();
  for (;;) {
    await until(() => unfinished().length);
    await sleep(POLL_MS);
    const ids = unfinished().sort((a, b) => (b === state.place.job) - (a === state.place.job));
    if (ids.length) await refresh(ids.slice(0, MAX_NAMED)).catch(console.error);
  }
}

/** A job counts as cancelled only once the service says so. Until then, the wish outlives a reload. */
export async function cancel(ids) {
  update({ cancelling: [...new Set([...state.cancelling, ...ids])] });
  for (const id of [...ids].reverse()) {
    try {
      await fetchJson(`/v1/jobs/${id}/cancel`, { method: "POST" }).catch(
        (error) => error.status === 404 || Promise.reject(error),
      );
      await refresh([id]);
    } finally {
      update({ cancelling: state.cancelling.filter((other) => other !== id) });
    }
  }
}

export async function deleteJobs(ids) {
  for (const id of ids) {
    await remove(`/v1/jobs/${id}`);
    forget(id);
  }
}

export function statusOf(job) {
  if (!isFinished(job) && state.cancelling.includes(job.id)) return "Cancelling…";
  if (job.status === "queued")
    return job.queue_position ? `Queued behind ${job.queue_position}` : "Waiting for a worker";
  if (job.status === "running") return job.progress ? `Working, ${Math.floor(100 * job.progress)} %` : "Working";
  return (
    { failed: "Failed", cancelled: "Cancelled" }[job.status] ??
    (hasNewPicture(job) || !isMedia(job) ? "Done" : "Unchanged")
  );
}

export const isMedia = (job) => /^(image|video)\//.test(job.result_type);

export const hasNewPicture = (job) => isMedia(job) && !job.output.unchanged;
