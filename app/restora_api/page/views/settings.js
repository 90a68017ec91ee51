// The pane with the task, its options and the Run button.
import { h } from "../core/dom.js";
import { state, updateView } from "../core/state.js";
import { counted, titled } from "../core/util.js";
import { isFinished, isPreview, jobsOfBatch } from "../model/jobs.js";
import { factsOf } from "../model/media.js";
import { covers, isAttached, planRuns, previewChanges, valuesFor } from "../model/plan.js";
import { send, stopSending } from "../model/sending.js";
import { attach, currentEntry, currentJob, currentSubject, filesOf } from "../model/subjects.js";
import { allTasks, chooseTask, currentTask, optionsOf, setOptions, withValue } from "../model/tasks.js";
import { isPaused, isUploading } from "../model/uploads.js";
import { control } from "./controls.js";
import { button } from "./parts.js";
import { countOfFiles, shareUploaded } from "./titles.js";

function taskPicker(task) {
  const choice = ({ name }) => h("label", null, h("input.unseen", { type: "radio", name: "task", checked: name === task.name, onchange: () => chooseTask(name) }), titled(name));
  return h("fieldset", { id: "tasks" }, h("legend.eyebrow", null, "Task"), allTasks().map(choice));
}

function options(task, subject, entry) {
  const { variant, values, problems } = valuesFor(task, entry);
  const job = currentJob();
  const faulty = [entry?.refusal?.task === task.name && entry.refusal.field, job?.task === task.name && job.error?.field];
  const controlFor = (field) => {
    const [{ name, slot }, isOwn] = [field, isAttached(field, entry)];
    const set = (value) => (isOwn ? attach(variant, field, value) : setOptions(task, withValue(optionsOf(task), variant, field, value)));
    const raw = isOwn ? entry.attached[name] : optionsOf(task)[slot];
    return control(field, { task, path: name, raw, set, problems, isFaulty: faulty.includes(name), disabled: isOwn && Boolean(subject.outbox) });
  };
  // What describes one file can be set only while one file is shown.
  const fields = variant.fields.filter((field) => !isAttached(field, entry) || (entry && !state.place.batch));
  // A task that singles out no option shows all of its own.
  const first = task.first.length ? task.first.flatMap((name) => fields.filter((field) => field.name === name)) : fields.filter((field) => !field.group && field.type !== "file");
  const others = fields.filter((field) => !first.includes(field));
  const titleOf = (field) => field.group || (field.type === "file" ? "Other files" : "More options");
  const ordered = ["More options", ...others.filter(({ type }) => type !== "file").map(titleOf), ...others.map(titleOf)];
  const titles = [...new Set(ordered)].filter((title) => others.some((field) => titleOf(field) === title));
  const group = (title) => {
    const own = others.filter((field) => titleOf(field) === title);
    const count = own.filter(({ name }) => name in values).length;
    return h("details.group", { key: title }, h("summary", null, title, count && h("span.count", null, `${count} set`)), h(".stack", null, own.map(controlFor)));
  };
  const isChanged = JSON.stringify(optionsOf(task)) !== JSON.stringify(task.presets);
  return h(
    ".stack",
    { key: task.name, id: "options" },
    first.map(controlFor),
    titles.length && h(".groups", null, titles.map(group)),
    isChanged && h(".row", null, button(".quiet", { onclick: () => setOptions(task, task.presets) }, "Reset the options")),
  );
}

/** Why these runs cannot start, if they cannot. */
function obstacle(task, subject, runs) {
  if (!subject) return `${task.takes} is needed first.`;
  if (!runs.length) return `${titled(task.name)} cannot take ${subject.entries.length > 1 ? "these files" : "this file"}.`;
  const [{ variant, entries }] = runs;
  if (variant.stack && entries.length < 2 && !(entries[0].file.complete && factsOf(entries[0].file.url)?.pages > 1)) return "Add at least one more frame.";
  if (runs.some((run) => run.entries.flatMap(filesOf).some(isPaused))) return "An upload must be finished first.";
  const jobs = state.place.batch ? jobsOfBatch(state.place.batch) : [currentJob()].filter((job) => job && !isPreview(job));
  if (jobs.length === runs.length && jobs.every((job, index) => covers(job, runs[index]))) {
    return jobs.every(isFinished) ? "Change an option to run it again." : "It is running with these settings.";
  }
  return null;
}

/** Send the runs, or else show the first control that is wrong. */
function start(subject, runs, changes) {
  const wrong = runs.find(({ problems }) => Object.keys(problems).length);
  if (!wrong) return send(subject, runs, changes);
  updateView({ entry: wrong.entries[0].id });
  queueMicrotask(() => {
    const input = document.querySelector("#options [aria-invalid=true]");
    for (const details of document.querySelectorAll("#options details")) details.open ||= details.contains(input);
    input?.focus();
  });
}

function sendingStatus(subject) {
  const { requests, stopping } = subject.outbox;
  if (stopping) return "Stopping…";
  if (subject.entries.flatMap(filesOf).some(isUploading)) return `It starts after the upload, now at ${Math.floor(100 * shareUploaded(subject))} %.`;
  return requests.length > 1 ? `${requests.filter(({ job }) => job).length} of ${counted(requests.length, "job")} started.` : "Starting…";
}

function actions(task, subject, entry, runs) {
  const reason = subject?.outbox ? sendingStatus(subject) : obstacle(task, subject, runs);
  const files = runs.flatMap(({ entries }) => entries.map(({ file }) => file));
  const job = currentJob();
  const what = files.length > 1 ? ` ${runs.length > 1 ? countOfFiles(files) : counted(files.length, "frame")}` : job && isPreview(job) ? " in full" : "";
  const run = runs.find(({ entries }) => entries.includes(entry));
  const changes = !reason && run && !state.place.batch && previewChanges(run);
  const isPreviewed = Boolean(changes && job && isPreview(job) && covers(job, run));
  return h(
    ".actions",
    { class: !subject && "idle" },
    h("p.hint", { id: "run-hint", role: "status" }, reason),
    h(
      ".row",
      null,
      h("button.primary.grow", { id: "run", "aria-disabled": Boolean(reason), "aria-describedby": "run-hint" }, titled(task.name) + what),
      changes && button("", { id: "preview", unavailable: isPreviewed, onclick: () => start(subject, [run], changes) }, "Quick preview"),
      subject?.outbox && button("", { key: "stop", unavailable: subject.outbox.stopping, onclick: () => stopSending(subject) }, "Stop"),
    ),
  );
}

export function settings() {
  const [task, subject] = [currentTask(), currentSubject()];
  const entry = currentEntry(subject);
  const runs = subject ? planRuns(task, subject) : [];
  const onsubmit = (event) => {
    event.preventDefault();
    if (!obstacle(task, subject, runs)) start(subject, runs);
  };
  const body = h(".stack", null, taskPicker(task), h("p.hint", { id: "about" }, task.about), options(task, subject, entry));
  return h("form", { id: "settings", novalidate: true, "aria-label": "Task and options", onsubmit }, body, actions(task, subject, entry, runs));
}
