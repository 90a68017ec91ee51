// The pane with the task and its options.
import { h } from "../core/dom.js";
import { state } from "../core/state.js";
import { titled } from "../core/util.js";
import { isAttached, planRuns, valuesFor } from "../model/plan.js";
import { attach, currentEntry, currentJob, currentSubject } from "../model/subjects.js";
import { allTasks, chooseTask, currentTask, optionsOf, setOptions, withValue } from "../model/tasks.js";
import { control } from "./controls.js";
import { button } from "./parts.js";
import { obstacle, runBar, start } from "./run-bar.js";

function taskPicker(task) {
  const choice = ({ name }) =>
    h(
      "label",
      null,
      h("input.unseen", { type: "radio", name: "task", checked: name === task.name, onchange: () => chooseTask(name) }),
      titled(name),
    );
  return h("fieldset", { id: "tasks" }, h("legend.eyebrow", null, "Task"), allTasks().map(choice));
}

function options(task, subject, entry) {
  const { variant, values, problems } = valuesFor(task, entry);
  const job = currentJob();
  const faulty = [
    entry?.refusal?.task === task.name && entry.refusal.field,
    job?.task === task.name && job.error?.field,
  ];
  const controlFor = (field) => {
    const [{ name, slot }, isOwn] = [field, isAttached(field, entry)];
    const set = (value) =>
      isOwn ? attach(variant, field, value) : setOptions(task, withValue(optionsOf(task), variant, field, value));
    const raw = isOwn ? entry.attached[name] : optionsOf(task)[slot];
    return control(field, {
      task,
      path: name,
      raw,
      set,
      problems,
      isFaulty: faulty.includes(name),
      disabled: isOwn && Boolean(subject.outbox),
    });
  };
  // What describes one file can be set only while one file is shown.
  const fields = variant.fields.filter((field) => !isAttached(field, entry) || (entry && !state.place.batch));
  // A task that singles out no option shows all of its own.
  const first = task.first.length
    ? task.first.flatMap((name) => fields.filter((field) => field.name === name))
    : fields.filter((field) => !field.group && field.type !== "file");
  const others = fields.filter((field) => !first.includes(field));
  const titleOf = (field) => field.group || (field.type === "file" ? "Other files" : "More options");
  const ordered = [
    "More options",
    ...others.filter(({ type }) => type !== "file").map(titleOf),
    ...others.map(titleOf),
  ];
  const titles = [...new Set(ordered)].filter((title) => others.some((field) => titleOf(field) === title));
  const group = (title) => {
    const own = others.filter((field) => titleOf(field) === title);
    const count = own.filter(({ name }) => name in values).length;
    return h(
      "details.group",
      { key: title },
      h("summary", null, title, count && h("span.count", null, `${count} set`)),
      h(".stack", null, own.map(controlFor)),
    );
  };
  const isChanged = JSON.stringify(optionsOf(task)) !== JSON.stringify(task.presets);
  return h(
    ".stack",
    { key: task.name, id: "options" },
    first.map(controlFor),
    titles.length && h(".groups", null, titles.map(group)),
    isChanged && h(".row", null, button("", { onclick: () => setOptions(task, task.presets) }, "Reset the options")),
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
  const body = h(
    ".stack",
    null,
    taskPicker(task),
    h("p.hint", { id: "about" }, task.about),
    options(task, subject, entry),
  );
  return h(
    "form",
    { id: "settings", novalidate: true, "aria-label": "Task and options", onsubmit },
    body,
    runBar(task, subject, entry, runs),
  );
}
