// What a job found and what made it, and the other runs on the same file.
import { withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { linkTo } from "../core/place.js";
import { state, updateView } from "../core/state.js";
import { formatMoment, titled } from "../core/util.js";
import { curlFor } from "../model/curl.js";
import { figuresOf, formatFigure, headlineOf, valueAt } from "../model/findings.js";
import { hasNewPicture, isPreview, runsBeside, statusOf } from "../model/jobs.js";
import { addDraft, newEntry, valuesOfJob, variantOfJob } from "../model/subjects.js";
import { taskNamed } from "../model/tasks.js";
import { heldFile } from "../model/uploads.js";
import { describe } from "../model/values.js";
import { save } from "./heading.js";
import { button, icon } from "./parts.js";
import { inPageWords } from "./verdict.js";

const card = (id, title, ...children) => h("section.card", { id }, h("h3.eyebrow", null, title), ...children);

const pairs = (rows) =>
  h(
    "dl.pairs",
    null,
    rows.map(([label, value]) => [h("dt", null, label), h("dd", null, value)]),
  );

function settingsOf(job) {
  const values = valuesOfJob(job);
  return variantOfJob(job)
    .fields.filter(({ name }) => name in values)
    .map((field) => [field.label, describe(field, values[field.name])]);
}

export const summaryOf = (job) =>
  [titled(job.task) + (isPreview(job) ? " preview" : ""), ...settingsOf(job).map((pair) => pair.join(": "))].join(
    " · ",
  );

function ranking(job) {
  const { ranking: path } = taskNamed(job.task);
  const row = ({ label, score }) =>
    h(
      "li",
      null,
      h("span.name", { title: label }, label),
      h("meter", { value: score, "aria-label": label }),
      formatFigure(score, { decimals: 0, unit: "%" }),
    );
  return (
    path &&
    valueAt(job, path)?.length &&
    card("ranking", "Closest matches", h("ol.ranking", null, valueAt(job, path).map(row)))
  );
}

function madeWith(job) {
  const { model, timings, expires_at } = job;
  const [settings, isGallery] = [settingsOf(job), job.fields[taskNamed(job.task).gallery_field]];
  const names =
    model && !isGallery ? model.name.split("+").map((name, index) => `${name} ${model.version.split("+")[index]}`) : [];
  const rows = [
    ["Task", titled(job.task)],
    ...(settings.length
      ? settings.filter(([label]) => !(label === "Model" && names.length))
      : [["Settings", "The defaults"]]),
    names.length && [names.length > 1 ? "Models" : "Model", names.join(", ")],
    timings.run_s && [
      "Time",
      `${timings.run_s.toFixed(1)} s on ${(model?.device ?? "cpu") === "cpu" ? "the CPU" : model.device}`,
    ],
    expires_at && [
      "Kept until",
      new Date(expires_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    ],
  ];
  const goOn = () =>
    addDraft([{ ...newEntry(heldFile({ name: job.result_name, url: job.result_url }, job.kind)), isResult: true }]);
  return card(
    "made-with",
    "Made with",
    pairs(rows.filter(Boolean)),
    hasNewPicture(job) && !isPreview(job) && h(".row", null, button("", { onclick: goOn }, "Go on from this result")),
  );
}

function artifacts(job) {
  const { captions } = taskNamed(job.task);
  const saver = (name, ...text) => {
    const onclick = () =>
      save(withQuery(`/v1/page/jobs/${job.id}/download`, { artifact: name }), job.artifact_names[name]);
    return button(
      text.length ? "" : ".quiet.square",
      { onclick, "aria-label": `Download ${name}` },
      icon("download"),
      ...text,
    );
  };
  const figure = (name) =>
    h(
      "figure",
      { key: name },
      h("stored-picture", { props: { url: job.artifacts[name], side: 1200, alt: captions[name] } }),
      h("figcaption.hint", null, captions[name], saver(name)),
    );
  const names = Object.keys(job.artifacts);
  const plain = names.filter((name) => !(name in captions));
  return (
    names.length &&
    card(
      "artifacts",
      "Extra files",
      h(".figures", null, names.filter((name) => name in captions).map(figure)),
      plain.length &&
        h(
          ".row",
          null,
          plain.map((name) => saver(name, titled(name))),
        ),
    )
  );
}

function command(job) {
  const copy = async () => {
    getSelection().selectAllChildren(document.querySelector("#curl"));
    await navigator.clipboard?.writeText(curlFor(job)); // Browsers offer the clipboard only over HTTPS or on localhost.
    updateView({ copied: navigator.clipboard ? "Copied" : "Selected: copy it now" });
  };
  return h(
    "details.card",
    { id: "command" },
    h("summary", null, "The same with curl"),
    h(
      ".stack",
      null,
      h("p.hint", null, "Run this in the folder that holds your files."),
      h("pre", { id: "curl", tabindex: 0 }, curlFor(job)),
      h(".row", null, button("", { onclick: copy }, state.view.copied ?? "Copy")),
    ),
  );
}

export function report(job) {
  const isDone = job.status === "succeeded";
  const figures = isDone ? figuresOf(job) : [];
  const skipped = job.output.unchanged
    ? []
    : (job.output.skipped ?? []).map(({ task, reason }) => `${titled(task)} changed nothing. ${reason}`);
  const notes = [...job.warnings, ...skipped].map(inPageWords(job));
  return h(
    ".cards",
    { id: "report" },
    ranking(job),
    notes.length &&
      card(
        "warnings",
        "Notes",
        h(
          "ul.notes",
          null,
          notes.map((text) => h("li", null, text)),
        ),
      ),
    figures.length && card("figures", "Measurements", pairs(figures)),
    madeWith(job),
    otherRuns(job),
    artifacts(job),
    isDone && command(job),
  );
}

function otherRuns(job) {
  const row = (run) =>
    h(
      "li",
      { key: run.id },
      h("a", { href: linkTo({ job: run.id }) }, summaryOf(run)),
      h(
        "span.hint",
        null,
        `${run.status === "succeeded" ? headlineOf(run) : statusOf(run)} · ${formatMoment(run.created_at)}`,
      ),
    );
  const runs = runsBeside(job);
  return runs.length && card("runs", "Other runs on this file", h("ul.runs", null, runs.map(row)));
}
