// What a job found, as its task's declaration words it.
import { rounded } from "../core/util.js";
import { taskNamed } from "./tasks.js";

const PLACEHOLDER = /\{([\w.]+)\}/g;

/** The value at a dotted path such as "timings.run_s", or null if the job has none there. */
export const valueAt = (job, path) => path.split(".").reduce((value, key) => value?.[key], job) ?? null;

const matches = (job, when) => Object.entries(when).every(([path, value]) => valueAt(job, path) === value);

/** The sentences that apply, with their placeholders filled. */
function sentences(job, declared) {
  const applies = ({ text, when }) =>
    matches(job, when) && [...text.matchAll(PLACEHOLDER)].every(([, path]) => valueAt(job, path) !== null);
  const shown = (value) => (typeof value === "number" ? rounded(value, Math.abs(value) < 1 ? 2 : 1) : value);
  return declared.filter(applies).map(({ text }) => text.replace(PLACEHOLDER, (_, path) => shown(valueAt(job, path))));
}

/** The job and, for a chain, each of its steps as if that were a job. */
const withSteps = (job) => [
  job,
  ...(taskNamed(job.task).adviser ? (job.output.steps ?? []).map((step) => ({ ...job, ...step })) : []),
];

export const headlineOf = (job) =>
  job.output.unchanged ? "Left unchanged" : (sentences(job, taskNamed(job.task).headlines)[0] ?? "Done");

export const notesOf = (job) => [
  ...new Set(withSteps(job).flatMap((part) => sentences(part, taskNamed(part.task).notes))),
];

/** The scores of the job or, for a chain, of the analysis that chose its steps. */
export function scoresOf(job) {
  const { adviser } = taskNamed(job.task);
  const scored = adviser ? { task: adviser, output: job.output.analysis } : job;
  return taskNamed(scored.task).scores.flatMap(({ label, path, threshold, details }) => {
    const score = valueAt(scored, path);
    const isFound = score >= threshold;
    return score === null
      ? []
      : { label, score, isFound, text: isFound ? (sentences(scored, details)[0] ?? "Found") : "None found" };
  });
}

export const formatFigure = (value, { decimals, unit }) =>
  `${(unit === "%" ? 100 * value : value).toFixed(decimals)} ${unit}`.trim();

/** Pairs of a label and its value as text. A metric that the input has too reads "before → after". */
export function figuresOf(job) {
  const rows = new Map();
  for (const part of withSteps(job)) {
    for (const figure of taskNamed(part.task).figures) {
      const after = valueAt(part, figure.path);
      if (after === null || !matches(part, figure.when)) continue;
      const before = figure.path.startsWith("metrics.") ? valueAt(part, figure.path.replace(".", ".input_")) : null;
      rows.set(
        figure.label,
        (before === null ? [after] : [before, after]).map((value) => formatFigure(value, figure)).join(" → "),
      );
    }
  }
  return [...rows];
}
