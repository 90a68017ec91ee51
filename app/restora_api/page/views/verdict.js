// The few words above a result: what was done, what was found, and the first warning.
import { h } from "../core/dom.js";
import { headlineOf, notesOf, scoresOf } from "../model/findings.js";
import { isPreview } from "../model/jobs.js";
import { rewordWarning } from "../model/messages.js";
import { mainFilesOf, variantOfJob } from "../model/subjects.js";
import { button } from "./parts.js";

export const inPageWords = (job) => (text) =>
  rewordWarning(
    text,
    variantOfJob(job),
    mainFilesOf(job).map(({ name }) => name),
  );

export function verdict(job) {
  const sentences = [
    job.output.unchanged?.reason,
    ...notesOf(job),
    isPreview(job) && "This is a quick preview, and the full run may differ.",
  ]
    .filter(Boolean)
    .map(inPageWords(job));
  const scores = scoresOf(job).map(({ label, score, isFound, text }) => {
    const meter = h("meter", { value: score, "aria-label": `${label} score` });
    return h(
      "li",
      { class: isFound && "found", title: `Score ${score.toFixed(2)}` },
      h("span.label", null, label),
      meter,
      h("span.hint", null, text),
    );
  });
  const [warning, ...more] = job.warnings.map(inPageWords(job));
  const showAll = () => document.querySelector("#warnings").scrollIntoView({ block: "center" });
  return h(
    ".verdict",
    { id: "verdict" },
    h(
      "p",
      { role: "status" },
      h("strong", { id: "headline" }, headlineOf(job)),
      sentences.map((text) => [" ", h("span.hint", null, text)]),
    ),
    scores.length && h("ul.scores", { "aria-label": "What was found" }, scores),
    warning &&
      button(
        ".quiet.warning",
        { onclick: showAll },
        h("span.name", null, warning),
        more.length && h("span.more-notes", null, `and ${more.length} more`),
      ),
  );
}
