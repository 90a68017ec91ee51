// A task's options as form controls, and the request that they make.
import { $, element, titled } from "./dom.js";
import { TASKS } from "./tasks.js";

const FOR_PROGRAMS = /_url$|^(webhook|metadata|overwrite)$/;
const schemas = {};
const choices = {};

export function learn(document, models, galleries) {
  for (const task in TASKS) {
    schemas[task] = document.paths[`/v1/${task}`].post.requestBody.content["multipart/form-data"].schema.properties;
  }
  Object.assign(choices, { model: models.filter((x) => x.task === "classify").map((x) => x.name), gallery: galleries });
}

export const control = (name) => $(`field-${name}`);

function controlFor(name, schema) {
  const listed = choices[name] ?? schema.enum;
  if (listed) {
    const blank = element("option", { value: "" }, choices[name] ? "None" : "Default");
    return element("select", {}, blank, ...listed.map((value) => element("option", { value }, value)));
  }
  if (schema.format === "binary") return element("input", { type: "file" });
  if (schema.type === "boolean") return element("input", { type: "checkbox", defaultChecked: schema.default });
  const placeholder = schema.default ?? (name === "motion" ? "Estimate it" : "");
  return element("input", { type: "text", placeholder, spellcheck: false, autocapitalize: "off" });
}

export function showFields(task) {
  $("options").replaceChildren();
  $("more-options").replaceChildren();
  for (const [name, schema] of Object.entries(schemas[task]).slice(1)) {
    if (FOR_PROGRAMS.test(name)) continue;
    const input = Object.assign(controlFor(name, schema), { id: `field-${name}`, name });
    const text = name === "motion" ? "Draw it on the photo, or type it as JSON." : schema.description;
    const hint = element("span", { className: "hint", id: `hint-${name}` }, text);
    input.setAttribute("aria-describedby", hint.id);
    const field = element("div", { className: "field" }, element("label", { htmlFor: input.id }, titled(name)), input, hint);
    $(TASKS[task].first.includes(name) ? "options" : "more-options").append(field);
  }
  if (task === "classify") {
    control("model").value = "objects";
    control("model").oninput = () => (control("gallery").value = "");
    control("gallery").oninput = () => (control("model").value = "");
  }
}

/** Pairs of a field's name and its text or file. Defaults are left out. */
export function request(task, files) {
  const parts = files.map((file) => [Object.keys(schemas[task])[0], file]);
  for (const input of document.querySelectorAll(".field [name]")) {
    const { name, type, checked, defaultChecked } = input;
    if (type === "file") parts.push(...[...input.files].map((file) => [name, file]));
    else if (type === "checkbox") checked === defaultChecked || parts.push([name, String(checked)]);
    else if (input.value.trim()) parts.push([name, input.value.trim()]);
  }
  return parts;
}

/** Show which control a message such as "strength: ..." is about, and return it in the form's words. */
export function pointOut(message) {
  const [, name, cause] = message.match(/^([a-z_]+)(?:\.\S+)?: (.*)/s) ?? [];
  if (!name) return message;
  if (!control(name)) return /^(images?|video)$/.test(name) ? titled(cause[0]) + cause.slice(1) : message;
  control(name).setAttribute("aria-invalid", "true");
  if ($("more").contains(control(name))) $("more").open = true;
  return titled(name) + message.slice(name.length);
}

const quoted = (text) => (/^[\w@=:.\/+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export function curl(task, parts, needsKey) {
  const format = parts.find(([name]) => name === "format")?.[1];
  const own = /\.(png|webp|tiff?|jpe?g)$/i.exec(parts[0][1].name)?.[1].toLowerCase();
  const ending = task === "stabilize" ? "mp4" : format ?? own ?? "jpg";
  const accept = task === "stabilize" ? "video/mp4" : format || own ? "image/*" : "image/jpeg";
  const lines = [`curl --fail-with-body ${quoted(new URL(`v1/${task}`, location.href).href)}`];
  if (needsKey) lines.push('-H "Authorization: Bearer $RESTORA_API_KEY"');
  lines.push(`-H 'Prefer: wait=300'${task === "classify" ? "" : ` -H 'Accept: ${accept}'`}`);
  for (const [name, value] of parts) {
    if (!(value instanceof File)) lines.push(`--form-string ${quoted(`${name}=${value}`)}`);
    else if (/^\w[\w.-]*$/.test(value.name)) lines.push(`-F ${name}=@${value.name}`);
    else lines.push(`-F ${quoted(`${name}=@"./${value.name.replace(/["\\]/g, "\\$&")}"`)}`);
  }
  if (task !== "classify") lines.push(`-o ${parts[0][1].name === `result.${ending}` ? "result-2" : "result"}.${ending}`);
  return lines.join(" \\\n  ");
}
