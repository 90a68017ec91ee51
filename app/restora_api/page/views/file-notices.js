// What the user must know about the files that the next run would take.
import { titled } from "../core/util.js";
import { takeFiles } from "../model/intake.js";
import { factsOf } from "../model/media.js";
import { explain } from "../model/messages.js";
import { suits } from "../model/plan.js";
import { editSubject, filesOf } from "../model/subjects.js";
import { allTasks, chooseTask, currentTask, fieldNamed, variantFor } from "../model/tasks.js";
import { hasExpired, isPaused } from "../model/uploads.js";
import { button, callout, chooser } from "./parts.js";

export const switchButtons = (tasks) =>
  tasks.map(({ name }) => button("", { onclick: () => chooseTask(name) }, `Switch to ${titled(name)}`));

function unsuited(task, entry) {
  const [kind] = Object.keys(task.variants);
  // The chain, and whatever is made for just this kind of file.
  const fitting = allTasks().filter((other) => {
    const { stack, returns } = other.variants[entry.file.kind] ?? {};
    return (
      returns && returns !== "application" && !stack && (other.adviser || Object.keys(other.variants).length === 1)
    );
  });
  return callout(
    "caution",
    `${titled(task.name)} takes only ${kind}s, and this is a ${entry.file.kind}.`,
    switchButtons(fitting),
  );
}

/** One sentence for each side file, such as a gyro log, so that none is used or ignored without a word. */
function sideFiles(task, entry) {
  const variant = variantFor(task, entry.file.kind);
  const attached = Object.entries(entry.attached).filter(([, file]) => file?.isFile && !file.problem);
  const sentences = attached.map(([name, file]) => {
    const field = fieldNamed(variant, name);
    return field ? `${field.label}: ${file.name}.` : `${titled(task.name)} does not use ${file.name}.`;
  });
  return sentences.length && callout("note", sentences.join(" "));
}

function needsChoosingAgain([first, ...others]) {
  const cause = hasExpired(first) ? "The service no longer has" : "The upload stopped for";
  const [names, pronoun] = others.length ? [`${first.name} and ${others.length} more`, "them"] : [first.name, "it"];
  const again = chooser("", { multiple: true, onfiles: takeFiles }, "Choose again");
  return callout("caution", `${cause} ${names}. Choose ${pronoun} again to go on.`, again);
}

export function fileNotices(subject, entry) {
  const task = currentTask();
  const waiting = subject.entries.flatMap(filesOf).filter((file) => isPaused(file) || hasExpired(file));
  const problem = entry.file.complete && !hasExpired(entry.file) && factsOf(entry.file.url)?.problem;
  const live = subject.entries.filter(({ aside }) => aside);
  const include = () => editSubject(({ entries }) => entries.forEach((each) => (each.aside = false)));
  return [
    subject.notice && callout("caution", subject.notice),
    waiting.length && needsChoosingAgain(waiting),
    filesOf(entry).map(
      (file) => file.problem && callout("error", file === entry.file ? file.problem : `${file.name}: ${file.problem}`),
    ),
    problem && callout("error", explain(problem)),
    entry.refusal?.task === task.name && callout("error", entry.refusal.text),
    !entry.file.problem && !entry.aside && !suits(task, entry) && unsuited(task, entry),
    live.length &&
      callout(
        "note",
        live.length > 1
          ? `${live.length} clips belong to Live Photos, and are left out.`
          : `${live[0].file.name} is the clip of a Live Photo, and is left out.`,
        button(
          "",
          { onclick: include, unavailable: Boolean(subject.outbox) },
          live.length > 1 ? "Include the clips" : "Include the clip",
        ),
      ),
    subject.draft && sideFiles(task, entry),
  ];
}
