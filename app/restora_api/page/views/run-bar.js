// The Run button, the quick preview, and the reason why they cannot be pressed.
import { h } from "../core/dom.js";
import { state, updateView } from "../core/state.js";
import { counted, titled } from "../core/util.js";
import { isFinished, isPreview, jobsOfBatch } from "../model/jobs.js";
import { factsOf } from "../model/media.js";
import { covers, previewChanges } from "../model/plan.js";
import { send, stopSending } from "../model/sending.js";
import { currentJob, filesOf } from "../model/subjects.js";
import { isPaused, isUploading } from "../model/uploads.js";
import { button } from "./parts.js";
import { countOfFiles, shareUploaded } from "./titles.js";

const shownJobs = () =>
  state.place.batch ? jobsOfBatch(state.place.batch) : [currentJob()].filter((job) => job && !isPreview(job));

function isUpToDate(runs) {
  const jobs = shownJobs();
  return jobs.length > 0 && jobs.length === runs.length && jobs.every((job, index) => covers(job, runs[index]));
}

/** Why these runs cannot start, if they cannot. */
export function obstacle(task, subject, runs) {
  if (!subject) return `${task.takes} is needed first.`;
  if (!runs.length)
    return `${titled(task.name)} cannot take ${subject.entries.length > 1 ? "these files" : "this file"}.`;
  const [{ variant, entries }] = runs;
  if (variant.stack && entries.length < 2 && !(entries[0].file.complete && factsOf(entries[0].file.url)?.pages > 1))
    return "Add at least one more frame.";
  if (runs.some((run) => run.entries.flatMap(filesOf).some(isPaused))) return "An upload must be finished first.";
  if (!isUpToDate(runs)) return null;
  return shownJobs().every(isFinished) ? "Change an option to run it again." : "It is running with these settings.";
}

/** Send the runs, or else show the first control that is wrong. */
export function start(subject, runs, changes) {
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
  if (subject.entries.flatMap(filesOf).some(isUploading))
    return `It starts after the upload, now at ${Math.floor(100 * shareUploaded(subject))} %.`;
  return requests.length > 1
    ? `${requests.filter(({ job }) => job).length} of ${counted(requests.length, "job")} started.`
    : "Starting…";
}

export function runBar(task, subject, entry, runs) {
  const reason = subject?.outbox ? sendingStatus(subject) : obstacle(task, subject, runs);
  const files = runs.flatMap(({ entries }) => entries.map(({ file }) => file));
  const job = currentJob();
  const what =
    files.length > 1
      ? ` ${runs.length > 1 ? countOfFiles(files) : counted(files.length, "frame")}`
      : job && isPreview(job)
        ? " in full"
        : "";
  const run = runs.find(({ entries }) => entries.includes(entry));
  const changes = !reason && run && !state.place.batch && previewChanges(run);
  const isPreviewed = Boolean(changes && job && isPreview(job) && covers(job, run));
  return h(
    ".actions",
    { class: !subject ? "idle" : isUpToDate(runs) && "up-to-date" },
    // Stop is kept out of the buttons' row, where the second click of a double click would land on it.
    h(
      ".row.reason",
      null,
      h("p.hint.grow", { id: "run-hint", role: "status" }, reason),
      subject?.outbox &&
        button("", { unavailable: subject.outbox.stopping, onclick: () => stopSending(subject) }, "Stop"),
    ),
    h(
      ".row",
      null,
      button(
        ".narrow",
        { id: "to-options", onclick: () => document.querySelector("#settings").scrollIntoView() },
        "Options",
      ),
      h(
        "button.primary.grow",
        { id: "run", "aria-disabled": Boolean(reason), "aria-describedby": "run-hint" },
        titled(task.name) + what,
      ),
      changes &&
        button(
          "",
          { id: "preview", unavailable: isPreviewed, onclick: () => start(subject, [run], changes) },
          h("span.wide", null, "Quick preview"),
          h("span.narrow", null, "Preview"),
        ),
    ),
  );
}
