// What the user must know about a job, each with the step that would come next.
import { h } from "../core/dom.js";
import { state, updateView } from "../core/state.js";
import { listed, titled } from "../core/util.js";
import { cancel, isFinished, statusOf } from "../model/jobs.js";
import { explain } from "../model/messages.js";
import { changesSince, makerChange, planRuns, suits } from "../model/plan.js";
import { editSubject, mainFilesOf, valuesOfJob, variantOfJob, wasAttached } from "../model/subjects.js";
import {
  allTasks,
  chooseTask,
  currentTask,
  fieldNamed,
  optionsOf,
  setOptions,
  taskNamed,
  variantFor,
} from "../model/tasks.js";
import { switchButtons } from "./file-notices.js";
import { button, callout, progress } from "./parts.js";

function running(job) {
  const isCancelling = state.cancelling.includes(job.id);
  const text = isCancelling ? "Cancelling. The job may go on until the service confirms this." : statusOf(job);
  return h(
    ".callout.note",
    { id: "running" },
    h("p", { role: "status" }, text),
    !isCancelling && progress(job.status === "running" && job.progress, "Progress"),
    button("", { unavailable: isCancelling, onclick: () => cancel([job.id]) }, "Cancel"),
  );
}

/** Make the form what it was for this job. */
function adopt(job) {
  const [task, { fields }, values] = [taskNamed(job.task), variantOfJob(job), valuesOfJob(job, true)];
  const options = Object.fromEntries(
    fields.filter((field) => !wasAttached(job, field)).map(({ name, slot }) => [slot, values[name]]),
  );
  chooseTask(job.task);
  setOptions(task, { ...optionsOf(task), ...options });
  editSubject((subject, entry) => {
    if (subject.id === job.id) subject.entries = []; // Without its own changes, the subject is the job's again.
    const own = fields.filter((field) => wasAttached(job, field) && field.type !== "file");
    for (const { name } of own) entry.attached[name] = values[name];
  });
}

function changed(job, subject, entry) {
  const runs = planRuns(currentTask(), subject);
  const changes = changesSince(
    job,
    runs.find(({ entries }) => entries.includes(entry)),
  );
  const cause =
    changes[0] === "Task"
      ? `This was made with ${titled(job.task)}, and the task is now ${titled(currentTask().name)}.`
      : `Changed since this was made: ${listed(changes)}.`;
  return (
    changes.length &&
    h(
      "div",
      { id: "changed" },
      callout(
        "caution",
        cause,
        button("", { unavailable: Boolean(subject.outbox), onclick: () => adopt(job) }, "Use its settings"),
      ),
    )
  );
}

/** Ways to get a result after all. */
function nextSteps(job, entry) {
  const task = taskNamed(job.task);
  const canDraw = (other) => suits(other, entry) && fieldNamed(variantFor(other, job.kind), other.drawn_field);
  const members = (chain) =>
    fieldNamed(variantFor(chain, job.kind), "steps").members.map(({ name }) => taskNamed(name));
  const drawer = [task, ...(task.adviser ? members(task) : [])].find(canDraw);
  const draw = () => (chooseTask(drawer.name), updateView({ drawing: true }));
  const others = task.adviser
    ? members(task).filter((other) => other !== drawer)
    : allTasks().filter((other) => other.adviser && suits(other, entry));
  return [
    drawer &&
      button(
        "",
        { onclick: draw },
        drawer === task ? "Draw the blur yourself" : `Draw the blur in ${titled(drawer.name)}`,
      ),
    ...switchButtons(others),
  ];
}

export function jobNotices(job, subject, entry) {
  const isShownTask = currentTask().name === job.task;
  const advised = isShownTask && job.output.steps?.length && allTasks().filter(({ adviser }) => adviser === job.task);
  const maker = makerChange(job);
  return [
    !isFinished(job) && running(job),
    job.error &&
      callout(
        "error",
        explain(
          job.error,
          variantOfJob(job),
          mainFilesOf(job).map(({ name }) => name),
        ),
      ),
    job.status === "cancelled" &&
      callout("note", "This job was cancelled. Its files are still here, so you can run it again."),
    job.output.unchanged &&
      isShownTask &&
      h(".row", { id: "next-steps" }, h("span.hint", null, "Still looks wrong?"), nextSteps(job, entry)),
    advised?.length && h(".row", { id: "next-steps" }, h("span.hint", null, "To repair it:"), switchButtons(advised)),
    !state.view.drawing && changed(job, subject, entry),
    maker && callout("caution", maker),
  ];
}
