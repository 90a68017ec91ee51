// The controls for numbers, switches, choices and text. Each gets the `raw` value as typed, and a function to `set` it.
import { h } from "../core/dom.js";
import { parseNumber } from "../model/values.js";

const MAX_SLIDER_SPAN = 100;

/** The properties that tie an input to its label, its hint and its problem. */
export function wiring({ path, problems, isFaulty, disabled }) {
  return {
    id: `field-${path}`,
    disabled,
    "aria-describedby": `hint-${path}`,
    "aria-invalid": Boolean(problems[path] || isFaulty) || undefined,
  };
}

export function hint(field, { path, problems }) {
  return h(
    "span.hint",
    { id: `hint-${path}`, class: problems[path] && "bad" },
    problems[path] ? `${field.label}: ${problems[path][0].toLowerCase()}${problems[path].slice(1)}` : field.hint,
  );
}

export const labelled = (field, context, ...inputs) =>
  h(
    ".field",
    { key: context.path },
    h("label.label", { for: `field-${context.path}` }, field.label),
    ...inputs,
    hint(field, context),
  );

/** It is not of the type "number", because browsers drop a comma from that and so read 0,5 as 5. */
function numberBox(field, properties, value, set) {
  const inputmode = field.min >= 0 || field.above >= 0 ? (field.type === "integer" ? "numeric" : "decimal") : undefined;
  const input = h("input", {
    type: "text",
    inputmode,
    autocomplete: "off",
    value: value ?? "",
    oninput: ({ target }) => set(target.value),
    ...properties,
  });
  return h("span.number", null, input, field.unit && h("span.hint", null, field.unit));
}

export function number(field, context) {
  const { raw, set, disabled, problems, path } = context;
  const span = field.max - field.min;
  const box = numberBox(field, { ...wiring(context), placeholder: field.default ?? "Auto" }, raw, set);
  if (!(span <= MAX_SLIDER_SPAN && field.default !== null)) return labelled(field, context, box);
  const value = problems[path] || !String(raw ?? "").trim() ? field.default : parseNumber(field, raw);
  const step = field.type === "integer" ? 1 : span > 2 ? 0.1 : 0.01;
  const slider = h("input", {
    type: "range",
    min: field.min,
    max: field.max,
    step,
    value,
    disabled,
    "aria-label": `${field.label} slider`,
    oninput: ({ target }) => set(target.value),
  });
  return labelled(field, context, h(".slider", null, slider, box));
}

export function point(field, context) {
  const values = context.raw ?? ["", ""];
  const box = (name, axis) => {
    const own = {
      ...wiring(context),
      ...(axis && { id: undefined }),
      "aria-label": `${field.label} ${name}`,
      placeholder: name,
    };
    return numberBox(field, own, values[axis], (value) => context.set(values.with(axis, value)));
  };
  return labelled(field, context, h(".halves", null, ["x", "y"].map(box)));
}

export function boolean(field, context) {
  const input = h("input", {
    type: "checkbox",
    ...wiring(context),
    checked: context.raw ?? field.default ?? false,
    onchange: ({ target }) => context.set(target.checked),
  });
  return h(".field", { key: context.path }, h("label.check", null, input, field.label), hint(field, context));
}

export function select(context, choices, fallback = "") {
  const value = choices.some(([choice]) => choice === context.raw) ? context.raw : fallback;
  return h(
    "select",
    { ...wiring(context), value, onchange: ({ target }) => context.set(target.value) },
    choices.map(([choice, text]) => h("option", { key: choice, value: choice }, text)),
  );
}

export function choice(field, context) {
  return labelled(
    field,
    context,
    select(context, field.default === null ? [["", "Auto"], ...field.choices] : field.choices, field.default ?? ""),
  );
}

export function string(field, context) {
  const properties = {
    type: "text",
    spellcheck: "false",
    autocapitalize: "off",
    value: context.raw ?? "",
    placeholder: field.default,
  };
  return labelled(
    field,
    context,
    h("input", { ...wiring(context), ...properties, oninput: ({ target }) => context.set(target.value) }),
  );
}
