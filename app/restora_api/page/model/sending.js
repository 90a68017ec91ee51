// Turns planned runs into jobs. They wait in their subject's `outbox`, which outlives a reload, until their files
// have arrived. Each has an Idempotency-Key, so sending it again never makes a second job.
import { fetchBlob, fetchJson } from "../core/api.js";
import { go } from "../core/place.js";
import { state, until, update } from "../core/state.js";
import { newId } from "../core/util.js";
import { cancel, refresh } from "./jobs.js";
import { explain } from "./messages.js";
import { isAttached, planRuns } from "./plan.js";
import { addDraft, currentSubject, dropSubject, filesOf, newEntry } from "./subjects.js";
import { fieldNamed, optionsOf, setOptions, taskNamed, variantFor, withValue } from "./tasks.js";
import { discard, newFile } from "./uploads.js";

/** A text field's value as a form sends it. */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** With `previewChanges`, the one run is a preview, and its subject stays as it is. */
export function send(subject, runs, previewChanges) {
  if (subject.outbox) return;
  const batch = runs.length > 1 ? newId() : undefined;
  const chosen = (values) =>
    JSON.stringify(Object.fromEntries(Object.keys(previewChanges).map((name) => [name, values[name] ?? null])));
  const requests = runs.map(({ task, variant, entries, source, values }) => ({
    key: newId(),
    task,
    entries: entries.map(({ id }) => id),
    values: { ...values, ...previewChanges },
    metadata: {
      "page.batch": batch,
      "page.source": source,
      "page.subject": subject.id,
      "page.preview": previewChanges && chosen(values),
      "page.attached":
        variant.fields
          .filter((field) => !field.per_file && isAttached(field, entries[0]))
          .map(({ name }) => name)
          .join() || undefined,
      "page.name": entries[0].isResult ? entries[0].file.name : undefined,
    },
  }));
  for (const entry of subject.entries) delete entry.refusal;
  subject.outbox = { requests, batch, isPreview: Boolean(previewChanges) };
  state.subjects[subject.id] = subject;
  update();
  return drain(subject);
}

export function stopSending(subject) {
  subject.outbox.stopping = true;
  update();
}

export async function drain(subject) {
  const { outbox } = subject;
  for (const request of outbox.requests) if (!request.job) await submit(subject, request);
  const accepted = outbox.requests.filter(({ job }) => job);
  const ids = accepted.map(({ job }) => job);
  const wasShown = currentSubject() === subject;
  delete subject.outbox;
  if (outbox.stopping) cancel(ids);
  else if (ids.length) {
    const entryIds = accepted.flatMap(({ entries }) => entries);
    const isLeft = outbox.isPreview || releaseEntries(subject, entryIds);
    const place = outbox.batch ? { batch: outbox.batch } : { job: ids[0] };
    if (wasShown) go(place, { replace: !isLeft && state.place.files === subject.id });
    if (!isLeft) dropSubject(subject);
  }
  update();
}

/** A job has its own copies of its files, so they leave the draft. Return whether the draft has others. */
function releaseEntries(subject, ids) {
  if (!subject.draft) return subject.entries.some((entry) => entry.refusal);
  subject.entries
    .filter(({ id }) => ids.includes(id))
    .flatMap(filesOf)
    .forEach(discard);
  subject.entries = subject.entries.filter(({ id }) => !ids.includes(id));
  return subject.entries.some((entry) => !entry.aside);
}

/** Use the job's copies from now on. A batch may have more files than the service keeps uploads for one owner. */
function freeUploads(entry, job) {
  for (const [name, [{ url }]] of Object.entries(job.files)) {
    const file = entry.attached[name] ?? entry.file;
    discard(file);
    file.url = url;
  }
}

async function submit(subject, request) {
  const entries = subject.entries.filter(({ id }) => request.entries.includes(id));
  // After a reload, the request holds copies of its files. The subject's own are the ones that get uploaded.
  const live = (file) => entries.flatMap(filesOf).find(({ id }) => id === file.id) ?? file;
  const files = [
    ...entries.map(({ file }) => file),
    ...Object.values(request.values)
      .filter((value) => value.isFile)
      .map(live),
  ];
  await until(
    () => subject.outbox.stopping || files.every((file) => file.complete) || files.some((file) => file.problem),
  );
  if (!entries.length || (subject.outbox.stopping && !request.sent) || !files.every((file) => file.complete)) return;
  const [variant, body] = [variantFor(taskNamed(request.task), entries[0].file.kind), new FormData()];
  for (const { file } of entries) body.append(`${variant.input}_url`, file.url);
  for (const [name, value] of Object.entries({ ...request.values, metadata: request.metadata })) {
    if (value.isFile) body.append(`${name}_url`, live(value).url);
    else body.append(name, asText(value));
  }
  try {
    request.sent = true;
    update();
    const { id } = await fetchJson(`/v1/${request.task}`, {
      method: "POST",
      body,
      headers: { "Idempotency-Key": request.key },
    });
    await refresh([id]);
    request.job = id;
    if (subject.outbox.batch && state.jobs.has(id)) freeUploads(entries[0], state.jobs.get(id));
  } catch (error) {
    const names = entries.map(({ file }) => file.name);
    entries[0].refusal = { task: request.task, field: error.field, text: explain(error, variant, names) };
  }
  update();
}

/** Run the task on its sample. The sample's own options never replace those that the user has chosen. */
export async function trySample(task) {
  const { files, fields, reference } = task.sample;
  const fetched = async (name) => new File([await fetchBlob(`/samples/${name}`)], name);
  const [kind, variant] = Object.entries(task.variants)[0];
  const entries = (await Promise.all(files.map(fetched))).map((blob) => newEntry(newFile(blob, kind)));
  if (reference) entries[0].attached.reference = newFile(await fetched(reference));
  let options = optionsOf(task);
  for (const [name, text] of Object.entries(fields)) {
    const field = fieldNamed(variant, name);
    const value = ["group", "point", "steps", "boolean"].includes(field.type) ? JSON.parse(text) : text;
    if (field.per_file) entries[0].attached[name] = value;
    else options = withValue(options, variant, field, value);
  }
  if (!(task.name in state.options)) setOptions(task, options);
  const draft = addDraft(entries);
  await send(draft, planRuns(task, draft, options));
}
