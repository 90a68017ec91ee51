// Shows a job that succeeded. What to show comes from the `Page` in its task's declaration.
import { fetchBlob } from "./api.js";
import { $, element, setBlobUrl, titled } from "./dom.js";
import { TASKS } from "./tasks.js";

const PLACEHOLDER = /\{([\w.]+)\}/g;

/** The value at a dotted path such as "timings.run_s", or null if the job has none there. */
const valueAt = (job, path) => path.split(".").reduce((value, key) => value?.[key], job) ?? null;

const matches = (job, when) => Object.entries(when).every(([path, value]) => valueAt(job, path) === value);

function formatNumber(value, { decimals, unit }) {
  const scaled = unit === "%" ? 100 * value : value;
  return `${scaled.toFixed(decimals)} ${unit}`.trim();
}

function headline(job) {
  const canFill = (text) => [...text.matchAll(PLACEHOLDER)].every(([, path]) => valueAt(job, path) !== null);
  const chosen = TASKS[job.task].headlines.find(({ text, when }) => matches(job, when) && canFill(text));
  return chosen?.text.replace(PLACEHOLDER, (_, path) => valueAt(job, path)) ?? "Done";
}

/** Pairs of a label and its value as text. A metric that the input has too reads "before → after". */
function figures(job) {
  const rows = [];
  for (const figure of TASKS[job.task].figures) {
    const after = valueAt(job, figure.path);
    if (after === null || !matches(job, figure.when)) continue;
    const before = figure.path.startsWith("metrics.") ? valueAt(job, figure.path.replace(".", ".input_")) : null;
    const values = before === null ? [after] : [before, after];
    rows.push([figure.label, values.map((value) => formatNumber(value, figure)).join(" → ")]);
  }
  const device = job.model?.device ?? "cpu";
  return [...rows, ["Time", `${job.timings.run_s.toFixed(2)} s on ${device === "cpu" ? "the CPU" : device}`]];
}

function rankingBars(job) {
  const { ranking } = TASKS[job.task];
  const entries = (ranking && valueAt(job, ranking)) ?? [];
  return entries.map(({ label, score }) => {
    const bar = element("progress", { value: score, ariaLabel: label });
    return element("li", {}, element("span", {}, label), bar, formatNumber(score, { decimals: 0, unit: "%" }));
  });
}

export function clearResult() {
  $("result").hidden = true;
  setBlobUrl($("download"), "href", null);
  for (const image of $("artifacts").querySelectorAll("img")) setBlobUrl(image, "src", null);
  $("artifacts").replaceChildren();
}

export async function showResult(job, blob, inputName, signal) {
  const stem = inputName.replace(/\.[^.]*$/, "");
  $("headline").textContent = headline(job);
  setBlobUrl($("download"), "href", blob);
  $("download").download = `${stem}-${job.task}.${job.result_type.split("/")[1].replace("jpeg", "jpg").replace("quicktime", "mov")}`;
  $("notes").replaceChildren(...job.warnings.map((text) => element("li", {}, text)));
  $("ranking").replaceChildren(...rankingBars(job));
  $("metrics").replaceChildren(...figures(job).map(([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value))));
  $("result").hidden = false;
  for (const [name, text] of Object.entries(TASKS[job.task].captions)) {
    if (!(name in job.artifacts)) continue;
    const image = element("img", { alt: text });
    setBlobUrl(image, "src", await fetchBlob(job.artifacts[name], { signal }));
    const link = element("a", { href: image.src, download: `${stem}-${name}.png`, ariaLabel: `Download ${titled(name)}` }, "Download");
    $("artifacts").append(element("figure", {}, image, element("figcaption", {}, `${text}. `, link)));
  }
}
