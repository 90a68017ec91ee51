// The jobs that one press of the Run button made, with one download for all.
import { h } from "../core/dom.js";
import { go, linkTo } from "../core/place.js";
import { state } from "../core/state.js";
import { counted, formatMoment, titled } from "../core/util.js";
import { headlineOf } from "../model/findings.js";
import { cancel, deleteJobs, hasNewPicture, isFinished, statusOf, subjectIdOf } from "../model/jobs.js";
import { mainFilesOf } from "../model/subjects.js";
import { downloadButton, heading } from "./heading.js";
import { button, callout, confirmThen, iconButton, progress, thumbnail } from "./parts.js";
import { countOfFiles, titleOfJob } from "./titles.js";

export function batchStatus(jobs) {
  const count = (status) => jobs.filter((job) => job.status === status).length;
  if (jobs.some(({ id }) => state.cancelling.includes(id))) return "Cancelling…";
  if (count("succeeded") === jobs.length) return "Done";
  const others = ["failed", "cancelled"].filter(count).map((status) => `${count(status)} ${status}`);
  return [`${count("succeeded")} of ${jobs.length} done`, ...others].join(", ");
}

function tile(job) {
  const picture = thumbnail(hasNewPicture(job) ? job.result_url : mainFilesOf(job)[0].url, 400);
  const status = h(
    "span.hint.status",
    { class: job.status === "failed" && "bad" },
    job.status === "succeeded" ? headlineOf(job) : statusOf(job),
  );
  return h(
    "li",
    { key: job.id },
    h(
      "a.tile",
      { href: linkTo({ job: job.id }), class: !isFinished(job) && "pending" },
      picture,
      h("span.name", null, titleOfJob(job)),
      status,
    ),
  );
}

/** The files that were chosen with these, and that did not become jobs. */
export function leftBehind(job) {
  const subject = state.subjects[subjectIdOf(job)];
  const count =
    subject?.draft &&
    !subject.outbox &&
    !job.metadata["page.preview"] &&
    subject.entries.filter(({ aside }) => !aside).length;
  return (
    count &&
    callout(
      "caution",
      `${counted(count, "file")} could not be run with ${titled(job.task)}.`,
      h("a.button", { href: linkTo({ files: subject.id }) }, "See why"),
    )
  );
}

export function batchView(id, jobs) {
  const [unfinished, done] = [jobs.filter((job) => !isFinished(job)), jobs.filter((job) => job.status === "succeeded")];
  const remove = async () => (await deleteJobs(jobs.map((job) => job.id)), go({}, { replace: true }));
  const refusals = state.subjects[id]?.entries.filter(({ refusal }) => refusal) ?? [];
  return [
    heading(
      countOfFiles(jobs),
      [titled(jobs[0].task), batchStatus(jobs), formatMoment(jobs[0].created_at)],
      unfinished.length && button("", { onclick: () => cancel(unfinished.map((job) => job.id)) }, "Cancel the rest"),
      iconButton("trash", "Delete these jobs", {
        onclick: confirmThen(
          "Delete these jobs?",
          `${counted(jobs.length, "job")} and their results will be deleted for good.`,
          "Delete",
          remove,
        ),
      }),
      done.length &&
        downloadButton(
          `/v1/page/batches/${id}/download`,
          `restora-${jobs[0].task}.zip`,
          done.length < jobs.length ? `Download ${done.length}` : "Download all",
        ),
    ),
    unfinished.length && progress(1 - unfinished.length / jobs.length, "Progress of all jobs"),
    leftBehind(jobs[0]),
    refusals.map(({ file, refusal }) => callout("error", `${file.name}: ${refusal.text}`)),
    h("ul.tiles", { id: "batch" }, jobs.map(tile)),
  ];
}
