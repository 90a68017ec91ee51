// Decides what the photo viewer or the clip player shows, and offers the tools that go with it.
import { h } from "../core/dom.js";
import { go } from "../core/place.js";
import { state, updateView } from "../core/state.js";
import { formatBytes, formatMoment, rounded } from "../core/util.js";
import { hasNewPicture, runsBeside } from "../model/jobs.js";
import { factsOf } from "../model/media.js";
import { suits, valuesFor } from "../model/plan.js";
import { attach, currentSubject, editSubject } from "../model/subjects.js";
import { currentTask, fieldNamed, variantFor } from "../model/tasks.js";
import { blobOf, isUploading, shareSent } from "../model/uploads.js";
import { button, icon, iconButton, progress } from "./parts.js";
import { summaryOf } from "./report.js";

const resultOf = (job, label) => ({ url: job.result_url, label, offset: job.fields.start_s ?? 0 });

/** Each stroke remembers the value that it replaced. */
function addStroke(line) {
  const name = currentTask().drawn_field;
  const shift = [line[2] - line[0], line[3] - line[1]].map((length) => rounded(length, 1));
  editSubject(
    (_, entry) => (entry.strokes = [...(entry.strokes ?? []), { line, shift, before: entry.attached[name] }]),
  );
  editSubject((_, { attached }) => (attached[name] = { ...attached[name], shift }));
}

export function undoStroke() {
  editSubject(
    (_, { attached, strokes }) => strokes?.length && (attached[currentTask().drawn_field] = strokes.pop().before),
  );
}

function drawingTools(entry, isDrawing) {
  const shift = entry.attached[currentTask().drawn_field]?.shift;
  return [
    button(
      "",
      { id: "draw", "aria-pressed": isDrawing, onclick: () => updateView({ drawing: !isDrawing }) },
      isDrawing ? "Stop drawing" : "Draw the blur",
    ),
    isDrawing && button("", { unavailable: !entry.strokes?.length, onclick: undoStroke }, "Undo"),
    isDrawing &&
      h(
        "span.hint",
        { role: "status" },
        shift ? `Shift: ${shift.join(", ")} px` : "Drag along a streak, from end to end.",
      ),
  ];
}

function comparison(job, runs, other) {
  const onchange = ({ target: { value } }) => go({ job: job.id, ...(value && { with: value }) }, { replace: true });
  const options = runs.map((run) =>
    h("option", { key: run.id, value: run.id }, `${summaryOf(run)} (${formatMoment(run.created_at)})`),
  );
  return h(
    "label.compare",
    null,
    h("span.hint", null, "Compare with"),
    h(
      "select",
      { id: "compare", value: other?.id ?? "", onchange },
      h("option", { value: "" }, "The original"),
      options,
    ),
  );
}

function trimOf(task, entry) {
  const { variant, values } = valuesFor(task, entry);
  if (!suits(task, entry) || !fieldNamed(variant, "start_s") || currentSubject().outbox) return null;
  return {
    start: values.start_s,
    end: values.end_s,
    set: (name, seconds) => attach(variant, fieldNamed(variant, `${name}_s`), seconds),
  };
}

function placeholder(file) {
  const sent = isUploading(file) && [
    h("p.hint", null, `Uploading ${formatBytes(file.size)}`),
    progress(shareSent(file), "Upload"),
  ];
  return h(".placeholder", null, sent || icon("picture"));
}

export function viewer(entry, job) {
  const [task, { file }, { enlarged }] = [currentTask(), entry, state.view];
  if (!file.complete || !factsOf(file.url)?.kind) return h(".viewer", null, placeholder(file));
  const canDraw =
    suits(task, entry) && fieldNamed(variantFor(task, file.kind), task.drawn_field) && !currentSubject().outbox;
  const isDrawing = Boolean(canDraw && state.view.drawing);
  const isCompared = job && hasNewPicture(job) && !isDrawing && factsOf(job.result_url);
  const runs = isCompared ? runsBeside(job).filter(hasNewPicture) : [];
  const other = runs.find(({ id }) => id === state.place.with);
  const input = { url: file.url, label: "Before", offset: 0, blob: blobOf(file) };
  const sides = isCompared
    ? [other ? resultOf(other, summaryOf(other)) : input, resultOf(job, other ? summaryOf(job) : "After")]
    : [input];
  const tools = [runs.length && comparison(job, runs, other), canDraw && drawingTools(entry, isDrawing)];
  const enlarge = iconButton(enlarged ? "close" : "enlarge", enlarged ? "Back to the page" : "Enlarge", {
    id: "enlarge",
    onclick: () => updateView({ enlarged: !enlarged }),
  });
  const stroke = entry.strokes?.at(-1);
  const line =
    canDraw && !isCompared && stroke && String(stroke.shift) === String(entry.attached[task.drawn_field]?.shift)
      ? stroke.line
      : null;
  const facts = factsOf(sides.at(-1).url);
  const shown =
    file.kind === "video"
      ? h("clip-player", {
          key: file.url,
          props: {
            sides,
            seconds: factsOf(file.url).seconds,
            aspect: factsOf(file.url).aspect,
            trim: trimOf(task, entry),
            tools,
            enlarge,
          },
        })
      : h("photo-viewer", {
          key: entry.source,
          props: {
            source: entry.source,
            sides,
            facts: facts.kind ? facts : factsOf(file.url),
            line,
            onstroke: isDrawing && addStroke,
            tools,
            enlarge,
          },
        });
  return h(".viewer", { class: enlarged && "enlarged" }, shown);
}
