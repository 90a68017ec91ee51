// One control for each type of field. Each gets the `raw` value as it was typed, and a function to `set` it.
import { h } from "../core/dom.js";
import { state } from "../core/state.js";
import { titled } from "../core/util.js";
import { newFile } from "../model/uploads.js";
import { cleanAll, describe, parseNumber } from "../model/values.js";
import { openGalleries } from "./galleries.js";
import { button, chooser, iconButton, takingDrops } from "./parts.js";

const MAX_SLIDER_SPAN = 100;

/** The properties that tie an input to its label, its hint and its problem. */
function wiring({ path, problems, isFaulty, disabled }) {
  return { id: `field-${path}`, disabled, "aria-describedby": `hint-${path}`, "aria-invalid": Boolean(problems[path] || isFaulty) || undefined };
}

function hint(field, { path, problems }) {
  return h("span.hint", { id: `hint-${path}`, class: problems[path] && "bad" }, problems[path] ? `${field.label}: ${problems[path][0].toLowerCase()}${problems[path].slice(1)}` : field.hint);
}

const labelled = (field, context, ...inputs) => h(".field", { key: context.path }, h("label.label", { for: `field-${context.path}` }, field.label), ...inputs, hint(field, context));

/** It is not of the type "number", because browsers drop a comma from that and so read 0,5 as 5. */
function numberBox(field, properties, value, set) {
  const inputmode = field.min >= 0 || field.above >= 0 ? (field.type === "integer" ? "numeric" : "decimal") : undefined;
  const input = h("input", { type: "text", inputmode, autocomplete: "off", value: value ?? "", oninput: ({ target }) => set(target.value), ...properties });
  return h("span.number", null, input, field.unit && h("span.hint", null, field.unit));
}

function number(field, context) {
  const { raw, set, disabled, problems, path } = context;
  const span = field.max - field.min;
  const box = numberBox(field, { ...wiring(context), placeholder: field.default ?? "Auto" }, raw, set);
  if (!(span <= MAX_SLIDER_SPAN && field.default !== null)) return labelled(field, context, box);
  const value = problems[path] || !String(raw ?? "").trim() ? field.default : parseNumber(field, raw);
  const step = field.type === "integer" ? 1 : span > 2 ? 0.1 : 0.01;
  const slider = h("input", { type: "range", min: field.min, max: field.max, step, value, disabled, "aria-label": `${field.label} slider`, oninput: ({ target }) => set(target.value) });
  return labelled(field, context, h(".slider", null, slider, box));
}

function point(field, context) {
  const values = context.raw ?? ["", ""];
  const box = (name, axis) => {
    const own = { ...wiring(context), ...(axis && { id: undefined }), "aria-label": `${field.label} ${name}`, placeholder: name };
    return numberBox(field, own, values[axis], (value) => context.set(values.with(axis, value)));
  };
  return labelled(field, context, h(".halves", null, ["x", "y"].map(box)));
}

function boolean(field, context) {
  const input = h("input", { type: "checkbox", ...wiring(context), checked: context.raw ?? field.default ?? false, onchange: ({ target }) => context.set(target.checked) });
  return h(".field", { key: context.path }, h("label.check", null, input, field.label), hint(field, context));
}

function select(context, choices, fallback = "") {
  const value = choices.some(([choice]) => choice === context.raw) ? context.raw : fallback;
  return h("select", { ...wiring(context), value, onchange: ({ target }) => context.set(target.value) }, choices.map(([choice, text]) => h("option", { key: choice, value: choice }, text)));
}

function choice(field, context) {
  return labelled(field, context, select(context, field.default === null ? [["", "Auto"], ...field.choices] : field.choices, field.default ?? ""));
}

/** A name that is no longer among `names` stays in sight, since it is still what would be sent. */
function namedChoices(names, chosen) {
  return [["", "None"], ...names.map((name) => [name, name]), ...(chosen && !names.includes(chosen) ? [[chosen, `${chosen} (not found)`]] : [])];
}

function model(field, context) {
  const names = state.models.filter(({ task }) => task === context.task.name).map(({ name }) => name);
  return labelled(field, context, select(context, namedChoices(names, context.raw)));
}

function gallery(field, context) {
  const manage = button("", { onclick: () => openGalleries(context.raw || undefined, context.set) }, state.galleryNames.length ? "Manage" : "Make one");
  return labelled(field, context, h(".slider", null, select(context, namedChoices(state.galleryNames, context.raw)), manage));
}

function string(field, context) {
  const properties = { type: "text", spellcheck: "false", autocapitalize: "off", value: context.raw ?? "", placeholder: field.default };
  return labelled(field, context, h("input", { ...wiring(context), ...properties, oninput: ({ target }) => context.set(target.value) }));
}

function file(field, context) {
  const { raw, set, disabled } = context;
  const onfiles = ([blob]) => disabled || set(newFile(blob));
  const pick = chooser(".grow", { ...wiring(context), onfiles }, h("span.name", null, raw?.name ?? "Choose a file"));
  const remove = raw && iconButton("close", `Remove ${raw.name}`, { unavailable: disabled, onclick: () => set(undefined) });
  return labelled(field, context, h(".slider", takingDrops(onfiles), pick, remove));
}

function parts(fields, context, values, set) {
  return fields.map((part) => control(part, { ...context, isFaulty: false, path: `${context.path}.${part.name}`, raw: values?.[part.name], set: (value) => set({ ...values, [part.name]: value }) }));
}

function group(field, context) {
  const value = cleanAll([field], () => context.raw)[field.name];
  const summary = h("summary", { class: context.isFaulty && "bad" }, field.label, h("span.count", null, value ? "Set" : ""));
  const clear = value && h(".row", null, button("", { unavailable: context.disabled, onclick: () => context.set(undefined) }, "Clear"));
  const details = h("details", null, summary, h(".parts", null, parts(field.fields, context, context.raw, context.set), clear));
  return h(".field", { key: context.path }, details, value ? h("span.hint", null, titled(describe(field, value))) : hint(field, context));
}

function steps(field, context) {
  const { raw, set, path } = context;
  const mode = (text, isChosen, value) => h("label", null, h("input.unseen", { type: "radio", name: path, checked: isChosen, onchange: () => set(value) }), text);
  const member = ({ name, fields }, index) => {
    const [step, others] = [raw.find(({ task }) => task === name), raw.filter(({ task }) => task !== name)];
    const tick = h("input", { type: "checkbox", ...(!index && wiring(context)), checked: Boolean(step), onchange: () => set(step ? others : [...others, { task: name }]) });
    const own = step && fields.length && h(".parts", null, parts(fields, { ...context, path: `${path}.${name}` }, step, (value) => set([...others, value])));
    return h(".field", { key: name }, h("label.check", null, tick, titled(name)), own);
  };
  const all = field.members.map(({ name }) => ({ task: name }));
  const modes = h(".segments", null, mode("Automatic", !raw, undefined), mode("Choose", Boolean(raw), all));
  return h("fieldset.field", { key: path }, h("legend.label", null, field.label), modes, raw && field.members.map(member), hint(field, context));
}

const CONTROLS = { number, integer: number, point, boolean, choice, model, gallery, file, group, steps };

export const control = (field, context) => (CONTROLS[field.type] ?? string)(field, context);
