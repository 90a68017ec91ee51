// A task's options as form controls, and the request that they make.
import { $, element, titled } from "./dom.js";
import { TASKS, variantFor } from "./tasks.js";

const API_ONLY_FIELDS = /_url$|^(webhook|metadata|overwrite)$/;
const choices = {}; // By task and field.

export function loadChoices(models, galleries) {
  for (const [task, { model_field, gallery_field }] of Object.entries(TASKS)) {
    choices[task] = {};
    if (model_field) choices[task][model_field] = models.filter((x) => x.task === task).map((x) => x.name);
    if (gallery_field) choices[task][gallery_field] = galleries;
  }
}

export const control = (name) => $(`field-${name}`);

function controlFor(task, name, schema) {
  const listed = choices[task][name] ?? schema.enum;
  if (listed) {
    const blank = element("option", { value: "" }, choices[task][name] ? "None" : "Default");
    return element("select", {}, blank, ...listed.map((value) => element("option", { value }, value)));
  }
  if (schema.format === "binary") return element("input", { type: "file" });
  if (schema.type === "boolean") return element("input", { type: "checkbox", defaultChecked: schema.default });
  const placeholder = schema.default ?? (name === TASKS[task].drawn_field ? "Estimate it" : "");
  return element("input", { type: "text", placeholder, spellcheck: false, autocapitalize: "off" });
}

export function showFields(task, files) {
  $("options").replaceChildren();
  $("more-options").replaceChildren();
  for (const [name, schema] of Object.entries(variantFor(task, files).fields)) {
    if (API_ONLY_FIELDS.test(name)) continue;
    const input = Object.assign(controlFor(task, name, schema), { id: `field-${name}`, name });
    const text = name === TASKS[task].drawn_field ? "Draw it on the photo, or type it as JSON." : schema.description;
    const hint = element("span", { className: "hint", id: `hint-${name}` }, text);
    input.setAttribute("aria-describedby", hint.id);
    const field = element("div", { className: "field" }, element("label", { htmlFor: input.id }, titled(name)), input, hint);
    $(TASKS[task].first.includes(name) ? "options" : "more-options").append(field);
  }
  for (const [name, value] of Object.entries(TASKS[task].presets)) control(name).value = value;
  const { model_field, gallery_field } = TASKS[task];
  if (model_field && gallery_field) {
    control(model_field).oninput = () => (control(gallery_field).value = "");
    control(gallery_field).oninput = () => (control(model_field).value = "");
  }
}

/** Pairs of a field's name and its text or file. Defaults are left out. */
export function request(task, files) {
  const parts = files.map((file) => [variantFor(task, files).field, file]);
  for (const input of document.querySelectorAll(".field [name]")) {
    const { name, type, checked, defaultChecked } = input;
    if (type === "file") parts.push(...[...input.files].map((file) => [name, file]));
    else if (type === "checkbox") checked === defaultChecked || parts.push([name, String(checked)]);
    else if (input.value.trim()) parts.push([name, input.value.trim()]);
  }
  return parts;
}

/** Show which control an error is about, and return its message in the form's words. */
export function markInvalidField(task, { message, field: name }) {
  if (!name || !task) return message;
  if (TASKS[task].variants.some((x) => x.field === name) && message.startsWith(`${name}: `)) {
    const cause = message.slice(`${name}: `.length);
    return cause[0].toUpperCase() + cause.slice(1);
  }
  if (!control(name)) return message;
  control(name).setAttribute("aria-invalid", "true");
  if ($("more").contains(control(name))) $("more").open = true;
  return titled(name) + message.slice(name.length);
}

const quoted = (text) => (/^[\w@=:.\/+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export function curl(task, parts, needsKey) {
  const format = parts.find(([name]) => name === "format")?.[1];
  const inputExtension = /\.(png|webp|tiff?|jpe?g)$/i.exec(parts[0][1].name)?.[1].toLowerCase();
  const { returns } = variantFor(task, [parts[0][1]]);
  const isJson = returns === "application";
  const isMov = format === "mov" || parts.some(([name, value]) => name === "codec" && value === "prores");
  const extension = returns === "video" ? (isMov ? "mov" : "mp4") : format ?? inputExtension ?? "jpg";
  const accept = returns === "video" ? (isMov ? "video/quicktime" : "video/mp4") : format || inputExtension ? "image/*" : "image/jpeg";
  const lines = [`curl --fail-with-body ${quoted(new URL(`v1/${task}`, location.href).href)}`];
  if (needsKey) lines.push('-H "Authorization: Bearer $RESTORA_API_KEY"');
  lines.push(`-H 'Prefer: wait=300'${isJson ? "" : ` -H 'Accept: ${accept}'`}`);
  for (const [name, value] of parts) {
    if (!(value instanceof File)) lines.push(`--form-string ${quoted(`${name}=${value}`)}`);
    else if (/^\w[\w.-]*$/.test(value.name)) lines.push(`-F ${name}=@${value.name}`);
    else lines.push(`-F ${quoted(`${name}=@"./${value.name.replace(/["\\]/g, "\\$&")}"`)}`);
  }
  if (!isJson) lines.push(`-o ${parts[0][1].name === `result.${extension}` ? "result-2" : "result"}.${extension}`);
  return lines.join(" \\\n  ");
}
