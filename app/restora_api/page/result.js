// What a job that succeeded has to show: its verdict, metrics, artifacts and download.
import { fetchBlob } from "./api.js";
import { $, element, point, titled } from "./dom.js";

const percent = (x) => `${(100 * x).toFixed(0)} %`;
const METRICS = {
  psnr: ["PSNR against the reference", (x) => `${x.toFixed(1)} dB`],
  ssim: ["SSIM against the reference", (x) => x.toFixed(3)],
  jitter: ["Jitter", (x) => `${x.toFixed(2)} px`],
  stability: ["Stability", (x) => x.toFixed(2)],
  cropping: ["View kept", percent],
  distortion: ["Shape kept", percent],
  qabf: ["Edges kept (Q AB/F)", (x) => x.toFixed(3)],
  mi: ["Mutual information", (x) => `${x.toFixed(2)} bits`],
  entropy: ["Entropy", (x) => `${x.toFixed(2)} bits`],
};
const ARTIFACTS = {
  motion: "Blur map: the streak that a point of light left",
  kernel: "The estimated blur",
  weights: "What each correction contributed",
  transmission: "Transmission: how much light came through",
  decision: "Decision map: the frame that each part came from",
  path: "Camera path, before and after",
};

function figures({ metrics, output, timings, model }) {
  const rows = Object.entries(METRICS)
    .filter(([name]) => name in metrics)
    .map(([name, [label, show]]) => [label, [metrics[`input_${name}`], metrics[name]].filter((x) => x !== undefined).map(show).join(" → ")]);
  if (output.motion) rows.push(["Blur length", `${output.motion.length_px.toFixed(1)} px`]);
  return [...rows, ["Time", `${timings.run_s.toFixed(2)} s on ${model.device === "cpu" ? "the CPU" : model.device}`]];
}

function verdict({ output }) {
  if (output.unchanged) return `Left unchanged. ${output.unchanged.reason}`;
  if (output.haze_found === false) return "Left unchanged. No haze was found.";
  if (output.matched === false) return "Nothing in the gallery matches.";
  return output.predictions ? `Most like: ${output.predictions[0].label}` : "Done";
}

export function clearResult() {
  $("result").hidden = true;
  point($("download"), "href", null);
  for (const image of $("artifacts").querySelectorAll("img")) point(image, "src", null);
  $("artifacts").replaceChildren();
}

export async function showResult(job, blob, inputName, signal) {
  const stem = inputName.replace(/\.[^.]*$/, "");
  $("verdict").textContent = verdict(job);
  point($("download"), "href", blob);
  $("download").download = `${stem}-${job.task}.${job.result_type.split("/")[1].replace("jpeg", "jpg")}`;
  $("notes").replaceChildren(...job.warnings.map((text) => element("li", {}, text)));
  $("predictions").replaceChildren(
    ...(job.output.predictions ?? []).map(({ label, score }) =>
      element("li", {}, element("span", {}, label), element("progress", { value: score, ariaLabel: label }), percent(score)),
    ),
  );
  $("metrics").replaceChildren(...figures(job).map(([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value))));
  $("result").hidden = false;
  for (const [name, text] of Object.entries(ARTIFACTS).filter(([name]) => name in job.artifacts)) {
    const image = element("img", { alt: text });
    point(image, "src", await fetchBlob(job.artifacts[name], { signal }));
    const link = element("a", { href: image.src, download: `${stem}-${name}.png`, ariaLabel: `Download ${titled(name)}` }, "Download");
    $("artifacts").append(element("figure", {}, image, element("figcaption", {}, `${text}. `, link)));
  }
}
