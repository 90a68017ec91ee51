// Rewords the service's messages, which speak of a request's fields, so that they speak of the page's controls.
import { listed, titled } from "../core/util.js";

const PLACE = String.raw`[a-z_][\w.]*(?:\[\d+\])?(?: ".*?")?`;
const PLACES = new RegExp(`^(${PLACE}(?:, ${PLACE})*): (.*)$`, "s");
const FRAME = /(?<![\w.])\w+\[(\d+)\](?: "(.*?)"(?=[\s:,.;]|$))?/;
// In the order of trying: a frame, quoted text, an option with a value, and a word that may be an option's name.
const MENTIONS = new RegExp(
  `${FRAME.source}|".*?"|\\b([a-z_]+)=([\\w/]+)|(?<![\\w.-])[a-z]+(?:_[a-z]+)*\\b(?![.-]\\w)`,
  "g",
);
const GONE = "The service no longer has this file. Choose it again.";
const PHRASES = [
  [/Repeat the field for each, or send/, "Add more frames, or choose"],
  [/these exclude each other\. Send only one/, "these exclude each other. Keep only one"],
  [/neither was sent\..*/, "choose one of the two."],
  [/Make it with PUT .*/, "Choose another, or make it under Galleries."],
  [/Send it as (image|video)\./, "Give it its right extension, and choose it again."],
  [/ \((set by )?RESTORA_\w+\)/, " (set by the service's operator)"],
  [/^input should be/, "this must be"],
  [/\bAsk for\b/g, "Choose"],
  [/\bSend (?=[a-z]+_[a-z]|f[xy]\b)/g, "Set "],
  [/\bsend (?=[a-z]+_[a-z])/g, "set "],
  [/\b(Send|Submit) (the whole file|it|them) again/, "Choose $2 again"],
  [/\bSend\b/g, "Use"],
  [/\bsend\b/g, "use"],
];

/** Each field, and each part of one, with its path. */
function* walk(fields, prefix = "") {
  for (const field of fields) {
    yield [prefix + field.name, field];
    yield* walk(field.fields ?? [], `${prefix}${field.name}.`);
    for (const member of field.members ?? []) yield* walk(member.fields, `${prefix}${field.name}.${member.name}.`);
  }
}

/** A warning or a cause in the page's words. `names` are those of the job's main files. */
function reword(text, variant = { fields: [] }, names = []) {
  const fields = [...walk(variant.fields)].map(([, field]) => field);
  const labelOf = (name) => fields.find((field) => field.name === name)?.label;
  const rephrase = (part) => PHRASES.reduce((result, [pattern, words]) => result.replace(pattern, words), part);
  const phrased = text.replace(/"[^"]*"|[^"]+/g, (part) => (part.startsWith('"') ? part : rephrase(part)));
  return phrased.replace(MENTIONS, (found, index, name, option, value, offset) => {
    if (index)
      return (
        name ?? (names.length === 1 ? `page ${Number(index) + 1}` : (names[index] ?? `frame ${Number(index) + 1}`))
      );
    if (option && labelOf(option)) return `${value} under “${labelOf(option)}”`;
    // A plain word is taken for a field's name only as the subject of a warning, as in "gyro was not used".
    const isSubject = !offset && /^\w+ (was|is|has|holds) /.test(phrased);
    if (isSubject && found === variant.input) return "The file";
    return labelOf(found) && (isSubject || /_|^f[xy]$/.test(found)) ? `“${labelOf(found)}”` : found;
  });
}

export const rewordWarning = (text, variant, names) => reword(text, variant, names).replace(/^page /, "Page ");

/** A refusal, or a job's error, in the page's words. */
export function explain({ message, code, field }, variant = { fields: [] }, names = []) {
  if (code === "not_found" && (field === "file" || field?.endsWith("_url"))) return GONE;
  const [, places, cause] = (field && PLACES.exec(message)) || [];
  if (!places) return reword(message, variant, names);
  const labels = new Map([...walk(variant.fields)].map(([path, { label }]) => [path, label]));
  const subjects = places.match(new RegExp(PLACE, "g")).flatMap((place) => {
    if (FRAME.test(place)) return reword(place, variant, names).replace(/^page /, "Page ");
    return labels.get(place.replace(/(_url|\.\d+)$/, "")) ?? [];
  });
  const text = reword(cause, variant, names);
  return subjects.length ? `${listed(subjects)}: ${text}` : titled(text);
}
