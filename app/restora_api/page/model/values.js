// Turns what was typed into the values that the service takes, and values back into words.
import { titled } from "../core/util.js";

const GROUPED = /^[1-9]\d{0,2}([.,\s']\d{3})+$/; // Such as 1,000 or 12 000.

const isBlank = (raw) => raw === undefined || raw === null || (typeof raw === "string" && !raw.trim());

function rangeProblem({ min, max, above, below }, value) {
  const show = (number) => number.toLocaleString("en", { useGrouping: false, maximumFractionDigits: 6 });
  if (value < min || value > max) {
    if (min !== undefined && max !== undefined) return `Enter a number from ${show(min)} to ${show(max)}.`;
    return value < min ? `Enter at least ${show(min)}.` : `Enter at most ${show(max)}.`;
  }
  if (value <= above) return `Enter more than ${show(above)}.`;
  return value >= below ? `Enter less than ${show(below)}.` : null;
}

/** A number as people write it, with a decimal point or a decimal comma. It throws the advice for anything else. */
export function parseNumber(field, raw) {
  const text = String(raw).trim().replace("−", "-");
  const whole = GROUPED.test(text) ? Number(text.replace(/\D/g, "")) : NaN;
  const decimal = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text.replace(",", ".")) : NaN;
  const isInteger = field.type === "integer";
  if (!isInteger && text.includes(",") && !Number.isNaN(whole + decimal) && !rangeProblem(field, whole)) {
    throw new RangeError(`This could mean two numbers. Enter ${whole} or ${decimal}.`);
  }
  const value = (isInteger && whole) || (Number.isNaN(decimal) ? whole : decimal);
  if (!Number.isFinite(value)) throw new RangeError("Enter a number.");
  if (isInteger && !Number.isInteger(value)) throw new RangeError("Enter a whole number.");
  const problem = rangeProblem(field, value);
  if (problem) throw new RangeError(problem);
  return value;
}

function parse(field, raw, problems, path) {
  switch (field.type) {
    case "number":
    case "integer":
      return parseNumber(field, raw);
    case "choice":
      return field.choices.some(([value]) => value === raw) ? raw : undefined;
    case "point": {
      if (raw.every(isBlank)) return undefined;
      if (raw.some(isBlank) && !field.default) throw new RangeError("Enter both x and y.");
      return raw.map((part, axis) => (isBlank(part) ? field.default[axis] : parseNumber({}, part)));
    }
    case "group": {
      const parts = cleanAll(field.fields, (part) => raw[part.name], problems, `${path}.`);
      return Object.keys(parts).length ? parts : undefined;
    }
    case "steps": {
      const steps = field.members.flatMap(({ name, fields }) => {
        const step = raw.find(({ task }) => task === name);
        return step
          ? [{ task: name, ...cleanAll(fields, (part) => step[part.name], problems, `${path}.${name}.`) }]
          : [];
      });
      if (!steps.length) throw new RangeError("Tick at least one, or choose Automatic.");
      return steps;
    }
    default:
      return typeof raw === "string" ? raw.trim() : raw;
  }
}

/** The values of those `fields` that differ from their defaults. What is wrong goes into `problems`, by path. */
export function cleanAll(fields, rawOf, problems = {}, prefix = "") {
  const values = {};
  for (const field of fields) {
    const raw = rawOf(field);
    if (isBlank(raw)) continue;
    try {
      const value = parse(field, raw, problems, prefix + field.name);
      if (value !== undefined && JSON.stringify(value) !== JSON.stringify(field.default)) values[field.name] = value;
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      problems[prefix + field.name] = error.message;
    }
  }
  return values;
}

function describeParts(fields, values) {
  const given = fields.filter(({ name }) => name in values);
  return given.map((field) => `${field.label.toLowerCase()} ${describe(field, values[field.name])}`).join("; ");
}

/** A clean value in words. */
export function describe(field, value) {
  switch (field.type) {
    case "file":
      return value.name;
    case "boolean":
      return value ? "on" : "off";
    case "choice":
      return field.choices.find(([choice]) => choice === value)[1];
    case "group":
      return describeParts(field.fields, value);
    case "steps":
      return value
        .map((step) => {
          const options = describeParts(field.members.find(({ name }) => name === step.task).fields, step);
          return titled(step.task) + (options && ` (${options})`);
        })
        .join(", ");
    default:
      return `${[value].flat().join(", ")} ${field.unit}`.trim();
  }
}
