// A subject is what the next run would work on: a list of `entries`, each a `file` and what is `attached` to it,
// such as a gyro log, a drawn motion or a trim. Files that were chosen together are a subject, called a `draft`.
// A job or a batch gives one too, which is stored only once the user changes it.
import { go } from "../core/place.js";
import { state, update } from "../core/state.js";
import { newId } from "../core/util.js";
import { isPreview, jobsOfBatch, sourceOf, subjectIdOf } from "./jobs.js";
import { taskNamed, variantFor, withValue } from "./tasks.js";
import { discard, heldFile } from "./uploads.js";
import { cleanAll } from "./values.js";

export const variantOfJob = (job) => variantFor(taskNamed(job.task), job.kind);

export const mainFilesOf = (job) => job.files[variantOfJob(job).input];

export const newEntry = (file) => ({ id: newId(), source: newId(), file, attached: {} });

export const filesOf = (entry) => [entry.file, ...Object.values(entry.attached).filter((value) => value?.isFile)];

export const drafts = () => Object.values(state.subjects).filter((subject) => subject.draft);

/** The job's settings and side files, by field. With `asChosen`, a preview's own size and trim are left out. */
export function valuesOfJob(job, asChosen = false) {
  const fields = { ...job.fields, ...(asChosen && isPreview(job) && JSON.parse(job.metadata["page.preview"])) };
  const rawOf = ({ name, type }) => (type === "file" ? job.files[name] && heldFile(job.files[name][0]) : fields[name]);
  return cleanAll(variantOfJob(job).fields, rawOf);
}

export const wasAttached = (job, field) =>
  field.per_file || String(job.metadata["page.attached"]).split(",").includes(field.name);

function entriesOfJob(job) {
  const [variant, values] = [variantOfJob(job), valuesOfJob(job, true)];
  const own = variant.fields.filter((field) => wasAttached(job, field) && field.name in values);
  return mainFilesOf(job).map((file, index) => ({
    id: file.url,
    source: variant.stack ? `${sourceOf(job)}.${index}` : sourceOf(job),
    file: heldFile(file, job.kind),
    isResult: !index && "page.name" in job.metadata,
    attached: index ? {} : Object.fromEntries(own.map(({ name }) => [name, values[name]])),
  }));
}

export const currentJob = () => state.jobs.get(state.place.job);

export function currentSubject() {
  const { place, subjects } = state;
  const job = currentJob();
  // From a preview, the user goes on with whatever it previewed.
  if (job)
    return (
      subjects[job.id] ?? ((isPreview(job) && subjects[subjectIdOf(job)]) || { id: job.id, entries: entriesOfJob(job) })
    );
  const jobs = place.batch ? jobsOfBatch(place.batch) : [];
  if (jobs.length) return subjects[place.batch] ?? { id: place.batch, entries: jobs.flatMap(entriesOfJob) };
  return subjects[place.files];
}

export function currentEntry(subject = currentSubject()) {
  const [entries, job] = [subject?.entries ?? [], currentJob()];
  const chosen =
    entries.find(({ id }) => id === state.view.entry) ?? entries.find(({ source }) => job && source === sourceOf(job));
  return chosen ?? entries.find((entry) => !entry.aside && !entry.file.problem) ?? entries[0];
}

/** Change the current subject. `change` gets it and the entry that is shown. */
export function editSubject(change) {
  const subject = currentSubject();
  state.subjects[subject.id] = subject;
  const before = subject.entries.flatMap(filesOf);
  for (const entry of subject.entries) delete entry.refusal;
  change(subject, currentEntry(subject));
  const kept = new Set(subject.entries.flatMap(filesOf).map(({ id }) => id));
  before.filter(({ id }) => !kept.has(id)).forEach(discard);
  if (!subject.entries.length) dropSubject(subject);
  update();
}

export function attach(variant, field, value) {
  editSubject((_, entry) => (entry.attached = withValue(entry.attached, variant, field, value)));
}

export function addDraft(entries, notice) {
  const draft = { id: newId(), draft: true, created_at: new Date().toISOString(), entries, notice };
  state.subjects[draft.id] = draft;
  go({ files: draft.id });
  return draft;
}

export function dropSubject(subject) {
  subject.entries.flatMap(filesOf).forEach(discard);
  delete state.subjects[subject.id];
  if (state.place.files === subject.id) go({}, { replace: true });
  update();
}
