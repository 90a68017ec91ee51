// The dialog in which galleries are made, seen, changed and deleted.
import { h } from "../core/dom.js";
import { state, update } from "../core/state.js";
import { byName, counted } from "../core/util.js";
import {
  addReferences,
  deleteGallery,
  galleryNamed,
  loadModelsAndGalleries,
  referenceUrl,
  removeLabel,
} from "../model/galleries.js";
import { explain } from "../model/messages.js";
import { allTasks, fieldNamed, optionsOf, setOptions, variantFor, withValue } from "../model/tasks.js";
import {
  button,
  callout,
  chooser,
  confirmThen,
  icon,
  iconButton,
  modal,
  progress,
  takingDrops,
  thumbnail,
} from "./parts.js";

const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;
const LABELS_AT_A_TIME = 60;

const change = (changes) => state.dialog?.name === "galleries" && update({ dialog: { ...state.dialog, ...changes } });

const show = (gallery) => change({ gallery, problem: null, filter: "", limit: LABELS_AT_A_TIME });

export function openGalleries(gallery = state.galleryNames[0]) {
  update({ dialog: { name: "galleries", newName: "" } });
  show(gallery);
  loadModelsAndGalleries();
}

/** Return whether the pictures were added. */
async function add(name, files) {
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  change({ problem: null, sent: 0 });
  try {
    await addReferences(name, files, (sent) => change({ sent: Math.min(sent / bytes, 1) }));
    return true;
  } catch (error) {
    change({
      problem: explain(
        error,
        undefined,
        files.map((file) => file.name),
      ),
    });
    return false;
  } finally {
    change({ sent: undefined });
  }
}

async function make(files) {
  const name = state.dialog.newName.trim().replace(/\s+/g, "-");
  if (!NAME.test(name))
    return change({
      problem: "Name: enter up to 64 letters from A to Z, digits, dots or dashes, and start with a letter or a digit.",
    });
  await loadModelsAndGalleries(); // Making a gallery would replace one of the same name.
  if (state.galleryNames.includes(name)) return change({ problem: `Name: there is a gallery named ${name} already.` });
  if (!(await add(name, files))) return;
  change({ newName: "" });
  show(name);
  // Whoever makes a gallery wants it used, and not a demonstration model.
  for (const task of allTasks().filter(({ gallery_field }) => gallery_field)) {
    const variant = variantFor(task);
    setOptions(task, withValue(optionsOf(task), variant, fieldNamed(variant, task.gallery_field), name));
  }
}

function newGallery() {
  const onkeydown = ({ key }) => key === "Enter" && document.querySelector("#galleries [type=file]").click();
  const input = h("input", {
    type: "text",
    autofocus: true,
    onkeydown,
    value: state.dialog.newName,
    oninput: ({ target }) => change({ newName: target.value, problem: null }),
  });
  return h(
    ".stack",
    { key: "new", ...takingDrops(make) },
    h(
      "p.hint",
      null,
      "A gallery holds sharp photos of the things that you want recognised. Each photo's file name is its label.",
    ),
    h("label.field", null, h("span.label", null, "Name"), input),
    h(".row", null, chooser(".primary", { multiple: true, onfiles: make }, "Choose its photos")),
  );
}

function references(gallery) {
  const { filter, limit } = state.dialog;
  const indexes = new Map();
  gallery.labels.forEach((label, index) => indexes.get(label)?.push(index) ?? indexes.set(label, [index]));
  const found = [...indexes]
    .filter(([label]) => label.toLowerCase().includes(filter.toLowerCase()))
    .sort(([a], [b]) => byName(a, b));
  const tile = ([label, own]) => {
    const text = `The ${counted(own.length, "photo")} of “${label}” will be removed from ${gallery.name}.`;
    const onclick = confirmThen("Remove this label?", text, "Remove", () => removeLabel(gallery.name, label));
    const caption = h("span.name", { title: label }, label, own.length > 1 && ` (${own.length})`);
    return h(
      "li.tile",
      { key: label },
      thumbnail(referenceUrl(gallery, own[0])),
      caption,
      iconButton("close", `Remove ${label}`, { onclick }),
    );
  };
  return [
    indexes.size > LABELS_AT_A_TIME &&
      h("input", {
        type: "search",
        placeholder: "Find a label",
        "aria-label": "Find a label",
        value: filter,
        oninput: ({ target }) => change({ filter: target.value }),
      }),
    h("ul.tiles.small", null, found.slice(0, limit).map(tile)),
    found.length > limit && button("", { onclick: () => change({ limit: limit + LABELS_AT_A_TIME }) }, "Show more"),
  ];
}

function oneGallery(name) {
  const [gallery, onfiles] = [galleryNamed(name), (files) => add(name, files)];
  const remove = async () => (await deleteGallery(name), show(state.galleryNames[0]));
  return h(
    ".stack",
    { key: name, ...takingDrops(onfiles) },
    h(
      ".row",
      null,
      h("p.hint.total", null, gallery ? counted(gallery.labels.length, "photo") : "Loading…"),
      chooser("", { multiple: true, onfiles }, icon("add"), "Add photos"),
      button(
        "",
        {
          onclick: confirmThen(
            "Delete this gallery?",
            `${name} and its photos will be deleted for good.`,
            "Delete",
            remove,
          ),
        },
        "Delete gallery",
      ),
    ),
    gallery && references(gallery),
  );
}

export function galleriesDialog() {
  const { gallery, problem, sent } = state.dialog;
  const shown = state.galleryNames.includes(gallery) ? gallery : null;
  const tab = (name, ...text) =>
    button(".chip", { key: name ?? "", "aria-pressed": name === shown, onclick: () => show(name) }, ...text);
  return modal(
    "galleries",
    "Galleries",
    () => update({ dialog: null }),
    h(
      ".stack",
      null,
      h(
        ".row",
        null,
        state.galleryNames.map((name) => tab(name, name)),
        tab(null, icon("add"), "New gallery"),
      ),
      problem && callout("error", problem),
      sent !== undefined && progress(sent < 1 && sent, "Adding the photos"),
      shown ? oneGallery(shown) : newGallery(),
    ),
  );
}
