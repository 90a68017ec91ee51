// Picks the control for a field, and has those for models, galleries, files and fields with parts.
import { h } from "../core/dom.js";
import { state } from "../core/state.js";
import { titled } from "../core/util.js";
import { taskNamed } from "../model/tasks.js";
import { newFile } from "../model/uploads.js";
import { cleanAll, describe } from "../model/values.js";
import { openGalleries } from "./galleries.js";
import { boolean, choice, hint, labelled, number, point, select, string, wiring } from "./inputs.js";
import { button, chooser, iconButton, takingDrops } from "./parts.js";

/** A name that is no longer among `names` stays in sight, since it is still what would be sent. */
function namedChoices(names, chosen) {
  return [
    ["", "None"],
    ...names.map((name) => [name, name]),
    ...(chosen && !names.includes(chosen) ? [[chosen, `${chosen} (not found)`]] : []),
  ];
}

function model(field, context) {
  const names = state.models.filter(({ task }) => task === context.task.name).map(({ name }) => name);
  return labelled(field, context, select(context, namedChoices(names, context.raw)));
}

function gallery(field, context) {
  const manage = button(
    "",
    { onclick: () => openGalleries(context.raw || undefined) },
    state.galleryNames.length ? "Manage" : "Make one",
  );
  return labelled(
    field,
    context,
    h(".slider", null, select(context, namedChoices(state.galleryNames, context.raw)), manage),
  );
}

function file(field, context) {
  const { raw, set, disabled } = context;
  const onfiles = ([blob]) => disabled || set(newFile(blob));
  const pick = chooser(".grow", { ...wiring(context), onfiles }, h("span.name", null, raw?.name ?? "Choose a file"));
  const remove =
    raw && iconButton("close", `Remove ${raw.name}`, { unavailable: disabled, onclick: () => set(undefined) });
  return labelled(field, context, h(".slider", takingDrops(onfiles), pick, remove));
}

function parts(fields, context, values, set) {
  return fields.map((part) =>
    control(part, {
      ...context,
      isFaulty: false,
      path: `${context.path}.${part.name}`,
      raw: values?.[part.name],
      set: (value) => set({ ...values, [part.name]: value }),
    }),
  );
}

function group(field, context) {
  const value = cleanAll([field], () => context.raw)[field.name];
  const summary = h(
    "summary",
    { class: context.isFaulty && "bad" },
    field.label,
    h("span.count", null, value ? "Set" : ""),
  );
  const clear =
    value &&
    h(".row", null, button("", { unavailable: context.disabled, onclick: () => context.set(undefined) }, "Clear"));
  const details = h(
    "details",
    null,
    summary,
    h(".parts", null, parts(field.fields, context, context.raw, context.set), clear),
  );
  return h(
    ".field",
    { key: context.path },
    details,
    value ? h("span.hint", null, titled(describe(field, value))) : hint(field, context),
  );
}

function steps(field, context) {
  const { raw, set, path } = context;
  const mode = (text, isChosen, value) =>
    h(
      "label",
      null,
      h("input.unseen", { type: "radio", name: path, checked: isChosen, onchange: () => set(value) }),
      text,
    );
  const member = ({ name, fields }, index) => {
    const [step, others] = [raw.find(({ task }) => task === name), raw.filter(({ task }) => task !== name)];
    const tick = h("input", {
      type: "checkbox",
      ...(!index && wiring(context)),
      checked: Boolean(step),
      onchange: () => set(step ? others : [...others, { task: name }]),
    });
    const controls = (some) =>
      parts(some, { ...context, path: `${path}.${name}` }, step, (value) => set([...others, value]));
    const first = fields.filter((part) => taskNamed(name).first.includes(part.name));
    const rest = fields.filter((part) => !first.includes(part));
    const more =
      rest.length && h("details", null, h("summary.hint", null, "More options"), h(".stack", null, controls(rest)));
    const own = step && fields.length && h(".parts", null, controls(first), more);
    return h(".field", { key: name }, h("label.check", null, tick, titled(name)), own);
  };
  const all = field.members.map(({ name }) => ({ task: name }));
  const modes = h(".segments", null, mode("Automatic", !raw, undefined), mode("Choose", Boolean(raw), all));
  return h(
    "fieldset.field",
    { key: path },
    h("legend.label", null, field.label),
    modes,
    raw && field.members.map(member),
    hint(field, context),
  );
}

const CONTROLS = { number, integer: number, point, boolean, choice, model, gallery, file, group, steps };

export const control = (field, context) => (CONTROLS[field.type] ?? string)(field, context);
