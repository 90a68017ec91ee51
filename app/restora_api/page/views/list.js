// The list that lasts: files that have not been run yet, and then the jobs, with each batch as one row.
import { h } from "../core/dom.js";
import { linkTo } from "../core/place.js";
import { state, update } from "../core/state.js";
import { formatMoment, titled } from "../core/util.js";
import { batchOf, isFinished, isPreview, loadRecent, newestFirst, statusOf } from "../model/jobs.js";
import { drafts, mainFilesOf } from "../model/subjects.js";
import { batchStatus } from "./batch.js";
import { button, thumbnail } from "./parts.js";
import { draftStatus, titleOfFiles, titleOfJob } from "./titles.js";

function row(place, { file, title, status, tone, moment, isCurrent }) {
  const link = h(
    "a.item",
    { href: linkTo(place), "aria-current": isCurrent ? "page" : undefined },
    thumbnail(file?.url),
    h("span.name", { title }, title),
    h("time.hint", null, formatMoment(moment)),
    h("span.hint.status", { class: tone }, status),
  );
  return h("li", { key: linkTo(place) }, link);
}

function draftRow(draft) {
  const files = draft.entries.filter(({ aside }) => !aside).map(({ file }) => file);
  const shown = { file: files.find((file) => file.complete), title: titleOfFiles(files), ...draftStatus(draft) };
  return row({ files: draft.id }, { ...shown, moment: draft.created_at, isCurrent: state.place.files === draft.id });
}

function jobsRow(jobs) {
  const [job, batch] = [jobs.at(-1), batchOf(jobs[0])];
  return row(batch ? { batch } : { job: job.id }, {
    file: mainFilesOf(job)[0],
    title: batch ? titleOfFiles(jobs.map((each) => ({ ...mainFilesOf(each)[0], kind: each.kind }))) : titleOfJob(job),
    status: `${titled(job.task)}${isPreview(job) ? " preview" : ""} · ${batch ? batchStatus(jobs) : statusOf(job)}`,
    tone: jobs.some(({ status }) => status === "failed") ? "bad" : !jobs.every(isFinished) && "busy",
    moment: job.created_at,
    isCurrent: (batch && state.place.batch === batch) || jobs.some(({ id }) => id === state.place.job),
  });
}

export function list() {
  const groups = new Map();
  for (const job of newestFirst()) groups.get(batchOf(job))?.push(job) ?? groups.set(batchOf(job) ?? job.id, [job]);
  const waiting = drafts().sort((a, b) => b.created_at.localeCompare(a.created_at));
  const showOlder = async () => update({ olderJobs: await loadRecent(state.olderJobs) });
  return h(
    "nav",
    { id: "list", "aria-label": "Files and jobs" },
    waiting.length && [h("h2.eyebrow", null, "Not run yet"), h("ul", { id: "drafts" }, waiting.map(draftRow))],
    h("h2.eyebrow", null, "Recent jobs"),
    h("ul", { id: "jobs" }, [...groups.values()].map(jobsRow)),
    !groups.size && h("p.hint", null, "Your jobs will be listed here, and they go on if you close the page."),
    state.olderJobs && button(".quiet", { onclick: showOlder }, "Show older jobs"),
  );
}
