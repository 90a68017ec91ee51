// The middle pane. It shows whatever the URL names: files, a job, a batch, or the welcome.
import { h } from "../core/dom.js";
import { go, linkTo } from "../core/place.js";
import { state } from "../core/state.js";
import { counted, titled } from "../core/util.js";
import { takeFiles } from "../model/intake.js";
import {
  batchOf,
  deleteJobs,
  hasNewPicture,
  isGone,
  isMedia,
  isPreview,
  jobsOfBatch,
  statusOf,
} from "../model/jobs.js";
import { trySample } from "../model/sending.js";
import { currentEntry, currentJob, currentSubject, dropSubject } from "../model/subjects.js";
import { currentTask } from "../model/tasks.js";
import { batchView, leftBehind } from "./batch.js";
import { fileNotices } from "./file-notices.js";
import { downloadButton, heading } from "./heading.js";
import { jobNotices } from "./job-notices.js";
import { button, callout, chooser, confirmThen, icon, iconButton } from "./parts.js";
import { report } from "./report.js";
import { strip } from "./strip.js";
import { measuresOf, titleOfJob } from "./titles.js";
import { verdict } from "./verdict.js";
import { viewer } from "./viewer.js";

function welcome(title, text) {
  const task = currentTask();
  return h(
    ".welcome.target",
    null,
    icon("picture"),
    h("h2", null, title),
    h("p.hint", null, text),
    h(
      ".row",
      null,
      chooser(".primary", { multiple: true, onfiles: takeFiles }, "Choose files"),
      task.sample && button("", { id: "sample", onclick: () => trySample(task) }, "Try a sample"),
    ),
  );
}

function draftView(draft) {
  const entry = currentEntry(draft);
  const place = draft.entries.length > 1 && `${draft.entries.indexOf(entry) + 1} of ${draft.entries.length}`;
  const forget = () => dropSubject(draft);
  const onclick =
    draft.entries.length > 1
      ? confirmThen(
          "Remove these files?",
          `${counted(draft.entries.length, "file")} will leave the list. Your originals stay where they are.`,
          "Remove",
          forget,
        )
      : forget;
  return h(
    ".screen",
    null,
    heading(
      entry.file.name,
      [place, ...measuresOf(entry.file)],
      iconButton("trash", "Remove from the list", { onclick, unavailable: Boolean(draft.outbox) }),
    ),
    h(".notices", null, fileNotices(draft, entry)),
    viewer(entry),
    strip(draft, entry),
  );
}

/** Links to the batch that a job is in, and to its neighbours there. */
function batchLinks(job) {
  const jobs = jobsOfBatch(batchOf(job));
  const step = (by, name, label) => {
    const next = jobs[jobs.indexOf(job) + by];
    return iconButton(name, label, { unavailable: !next, onclick: () => (location.hash = linkTo({ job: next.id })) });
  };
  return [
    step(-1, "back", "Previous job"),
    h(
      "a.button.quiet",
      { href: linkTo({ batch: batchOf(job) }), title: "Show all" },
      `${jobs.indexOf(job) + 1} of ${jobs.length}`,
    ),
    step(1, "forward", "Next job"),
  ];
}

function jobView(job) {
  const subject = currentSubject();
  const entry = currentEntry(subject);
  const measures = h(
    "span.wide",
    null,
    measuresOf(hasNewPicture(job) ? { url: job.result_url, complete: true } : entry.file)
      .filter(Boolean)
      .map((text) => ` · ${text}`),
  );
  const remove = async () => {
    await deleteJobs([job.id]);
    go(batchOf(job) && jobsOfBatch(batchOf(job)).length ? { batch: batchOf(job) } : {}, { replace: true });
  };
  return [
    h(
      ".screen",
      { class: job.result_url && !isMedia(job) && "short" },
      heading(
        titleOfJob(job),
        [titled(job.task) + (isPreview(job) ? " preview" : ""), statusOf(job), measures],
        batchOf(job) && batchLinks(job),
        iconButton("trash", "Delete this job", {
          onclick: confirmThen(
            "Delete this job?",
            "Its result, and the service's copy of its files, will be deleted for good.",
            "Delete",
            remove,
          ),
        }),
        job.result_url &&
          downloadButton(
            `/v1/page/jobs/${job.id}/download`,
            job.result_name,
            isPreview(job) ? "Preview" : isMedia(job) ? "Download" : "JSON",
            hasNewPicture(job),
          ),
      ),
      h(
        ".notices",
        null,
        job.status === "succeeded" && verdict(job),
        jobNotices(job, subject, entry),
        !batchOf(job) && leftBehind(job),
        fileNotices(subject, entry),
      ),
      viewer(entry, job),
      strip(subject, entry, job),
    ),
    report(job),
  ];
}

function content() {
  const { job, batch, files } = state.place;
  const jobs = batch ? jobsOfBatch(batch) : [];
  if (currentJob()) return jobView(currentJob());
  if (jobs.length) return batchView(batch, jobs);
  if (state.subjects[files]) return [draftView(state.subjects[files])];
  if (isGone(job ?? batch)) return welcome("This job is no longer here", "It has been deleted, or it has expired.");
  if (job || batch) return h(".welcome", null, h("p.hint", null, "Loading…"));
  return welcome(
    "Drop photos or videos here",
    "One or many, straight from the camera or the phone. They go only to this service.",
  );
}

export function stage() {
  return h(
    "section",
    { id: "stage", "aria-label": "Picture and result" },
    state.view.notice && callout("caution", state.view.notice),
    content(),
  );
}
