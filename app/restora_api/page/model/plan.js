// The jobs that the Run button would make from the current subject, task and options.
import { state } from "../core/state.js";
import { rounded, same } from "../core/util.js";
import { isPreview } from "./jobs.js";
import { factsOf } from "./media.js";
import { mainFilesOf, valuesOfJob, variantOfJob } from "./subjects.js";
import { fieldNamed, optionsOf, taskNamed, variantFor } from "./tasks.js";
import { galleryNamed } from "./galleries.js";
import { cleanAll } from "./values.js";

const PREVIEW_SIDE = { photo: 1024, video: 640 };
const PREVIEW_S = 3;
const WORTH_A_PREVIEW = 1.3; // The full run's side or length is at least this many times the preview's.

/** Whether a field's value is the entry's own. So is an option that came in a file, until it is cleared. */
export const isAttached = (field, entry) => field.per_file || entry?.attached[field.name] !== undefined;

/** The clean values of the task's form for an entry, and what is wrong with them by path. */
export function valuesFor(task, entry, options = optionsOf(task)) {
  const [variant, problems] = [variantFor(task, entry?.file.kind), {}];
  const rawOf = (field) => (isAttached(field, entry) ? entry?.attached[field.name] : options[field.slot]);
  return { variant, problems, values: cleanAll(variant.fields, rawOf, problems) };
}

export const suits = (task, entry) => entry.file.kind in task.variants;

/** One run for each file that the task takes, or one for all of them if it takes a stack. */
export function planRuns(task, subject, options) {
  const entries = subject.entries.filter((entry) => !entry.aside && !entry.file.problem && suits(task, entry));
  const isStack = entries.length && variantFor(task, entries[0].file.kind).stack;
  return (isStack ? [entries] : entries.map((entry) => [entry])).map((group) => {
    // A stack's side files may have been attached while any of its frames was shown.
    const attached = Object.assign({}, ...group.map((entry) => entry.attached));
    const source = isStack ? `${group[0].source.replace(/(-stack)?(\.\d+)?$/, "")}-stack` : group[0].source;
    return { task: task.name, entries: group, source, ...valuesFor(task, { ...group[0], attached }, options) };
  });
}

/** The values that make a run a quick preview, or null if it is about as quick already. */
export function previewChanges({ variant, values, entries: [{ file }] }) {
  const facts = file.complete && factsOf(file.url);
  if (!facts?.kind || !fieldNamed(variant, "max_side")) return null;
  const [changes, side, start] = [{}, PREVIEW_SIDE[file.kind], values.start_s ?? 0];
  if (Math.min(Math.max(facts.width, facts.height), values.max_side ?? Infinity) > WORTH_A_PREVIEW * side)
    changes.max_side = side;
  if ((values.end_s ?? facts.seconds) - start > WORTH_A_PREVIEW * PREVIEW_S)
    changes.end_s = rounded(start + PREVIEW_S, 3);
  return Object.keys(changes).length ? changes : null;
}

/** The labels of the settings in which a run would differ from a job. */
export function changesSince(job, run) {
  if (run?.task !== job.task) return ["Task"];
  const before = valuesOfJob(job, true);
  const identity = (value) => (value?.isFile ? value.name + (isPreview(job) ? "" : value.url) : value);
  const changed = variantOfJob(job).fields.filter(
    ({ name }) => !same(identity(before[name]), identity(run.values[name])),
  );
  const files = [mainFilesOf(job), run.entries.map(({ file }) => file)].map((list) =>
    list.map((file) => identity({ ...file, isFile: true })),
  );
  return [...(same(...files) ? [] : ["Frames"]), ...changed.map(({ label }) => label)];
}

/** A sentence if the gallery or a model that made the job is no longer what it was. */
export function makerChange(job) {
  if (!job.model) return null;
  const gallery = job.fields[taskNamed(job.task).gallery_field];
  if (gallery) {
    const now = galleryNamed(gallery);
    if (now === null) return `The gallery ${gallery} has been deleted since.`;
    return now && now.version !== job.model.version ? `The gallery ${gallery} has changed since.` : null;
  }
  const versions = job.model.version.split("+");
  const isOld = (name, index) => state.models.some((model) => model.name === name && model.version !== versions[index]);
  return job.model.name.split("+").some(isOld) ? "The model has been updated since." : null;
}

/** Whether this job already is, or will be, what the run would give. */
export function covers(job, run) {
  return ["queued", "running", "succeeded"].includes(job.status) && !changesSince(job, run).length && !makerChange(job);
}
