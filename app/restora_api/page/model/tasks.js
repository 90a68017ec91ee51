// The tasks as the service describes them, and the options that the user has chosen for each.
import { state, update } from "../core/state.js";

export const allTasks = () => Object.values(state.setup.tasks);

export const taskNamed = (name) => state.setup.tasks[name];

/** Only the user changes this. Until then it is the service's first task. */
export const currentTask = () => taskNamed(state.task) ?? allTasks()[0];

export const chooseTask = (name) => update({ task: name, view: { ...state.view, drawing: false } });

/** The task's form for a kind of file, "photo" or "video", or else its only one. */
export const variantFor = (task, kind) => task.variants[kind] ?? Object.values(task.variants)[0];

export const fieldNamed = (variant, name) => variant.fields.find((field) => field.name === name);

export const optionsOf = (task) => state.options[task.name] ?? task.presets;

/** `values` with a change, and without the values that the change excludes. */
export function withValue(values, variant, field, value) {
  const excluded = value && variant.one_of.includes(field.name) ? variant.one_of : [];
  const kept = Object.entries(values).filter(([name, old]) => !excluded.includes(name) || old?.isFile);
  return { ...Object.fromEntries(kept), [field.per_file ? field.name : field.slot]: value };
}

export function setOptions(task, options) {
  update({ options: { ...state.options, [task.name]: options } });
}
