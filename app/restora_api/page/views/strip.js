// The row of a subject's files, in which a stack's frames are seen, added and removed.
import { h } from "../core/dom.js";
import { state, updateView } from "../core/state.js";
import { takeFiles } from "../model/intake.js";
import { suits } from "../model/plan.js";
import { editSubject, filesOf, variantOfJob } from "../model/subjects.js";
import { currentTask, variantFor } from "../model/tasks.js";
import { isUploading, shareSent } from "../model/uploads.js";
import { button, chooser, icon, iconButton, progress, takingDrops, thumbnail } from "./parts.js";

const FILES_AT_A_TIME = 100;

export function strip(subject, shown, job) {
  const task = currentTask();
  const isStack = variantFor(task, shown.file.kind).stack;
  if (job ? !variantOfJob(job).stack && !isStack : subject.entries.length < 2 && !isStack) return null;
  const [isFixed, onfiles] = [Boolean(subject.outbox), (files) => takeFiles(files, true)];
  const frame = (entry) => {
    const { file, id } = entry;
    const isBad = entry.refusal || filesOf(entry).some(({ problem }) => problem);
    const remove = () => editSubject((own) => (own.entries = own.entries.filter((other) => other.id !== id)));
    const show = {
      "aria-pressed": entry === shown,
      title: file.name,
      onclick: () => updateView({ entry: id, drawing: false }),
    };
    return h(
      "li",
      { key: id, class: isBad ? "refused" : (entry.aside || !suits(task, entry)) && "left-out" },
      button(
        ".frame",
        show,
        thumbnail(file.complete ? file.url : undefined),
        h("span.name", null, file.name),
        isUploading(file) && progress(shareSent(file), "Upload"),
      ),
      subject.entries.length > 1 && !isFixed && iconButton("close", `Remove ${file.name}`, { onclick: remove }),
    );
  };
  const limit = state.view.stripLimit ?? FILES_AT_A_TIME;
  const more =
    subject.entries.length > limit &&
    h("li", null, button(".more", { onclick: () => updateView({ stripLimit: limit + FILES_AT_A_TIME }) }, "Show more"));
  const add =
    !isFixed && chooser(".more", { id: "add", multiple: true, onfiles }, icon("add"), isStack ? "Add frames" : "Add");
  return h(
    ".strip",
    isFixed ? null : takingDrops(onfiles),
    h(
      "ul",
      { id: "strip", "aria-label": isStack ? "Frames" : "Files" },
      subject.entries.slice(0, limit).map(frame),
      more,
    ),
    add,
  );
}
