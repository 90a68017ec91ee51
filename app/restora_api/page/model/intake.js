// Works out what dropped files are: photos and videos, their logs and camera files, and what does not belong.
import { go } from "../core/place.js";
import { state, update, updateView } from "../core/state.js";
import { listed } from "../core/util.js";
import { addDraft, currentEntry, currentSubject, editSubject, filesOf, newEntry } from "./subjects.js";
import { allTasks, currentTask, setOptions, optionsOf } from "./tasks.js";
import { hasExpired, isPaused, isSameFile, newFile, upload } from "./uploads.js";

const SIDECARS = /^\.|^(thumbs\.db|desktop\.ini)$|\.(aae|xmp|thm|lrv|lrf|pp3|dop)$/i; // Other programs' own files.
const SIDE_KINDS = [
  ["times", /frame.?time.*\.(csv|txt)$/i],
  ["gyro", /\.(gcsv|csv|tsv|txt|json)$/i],
  ["flow", /\.(npy|flo)$/i],
];
const MAX_SETTINGS_BYTES = 10_000;

const stemOf = (name) => name.replace(/\.[^.]*$/, "").toLowerCase();
const extensionOf = (name) => /\.[^.]*$/.exec(name)?.[0].toLowerCase();
const sideKindOf = (name) => SIDE_KINDS.find(([, pattern]) => pattern.test(name))?.[0];
const fieldsOf = (task) => Object.values(task.variants).flatMap((variant) => variant.fields);

function kindOf({ name, type }) {
  return type.startsWith("video/") || state.setup.extensions.video.includes(extensionOf(name)) ? "video" : "photo";
}

/** The files of a drop, with those inside its folders. */
export async function droppedFiles({ items, files }) {
  const read = async (entry) => {
    if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
    const [reader, found] = [entry.createReader(), []];
    for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) found.push(...some);
    return (await Promise.all(found.filter(({ name }) => !name.startsWith(".")).map(read))).flat();
  };
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.some((entry) => entry.isDirectory) ? (await Promise.all(entries.map(read))).flat() : [...files];
}

/** Go on with the uploads that were waiting for these files, and return the other files. */
function resumeUploads(blobs) {
  return blobs.filter((blob) => {
    for (const subject of Object.values(state.subjects)) {
      const waiting = subject.entries.flatMap(filesOf).filter((file) => (isPaused(file) || hasExpired(file)) && isSameFile(file, blob));
      waiting.forEach((file) => upload(file, blob));
      if (waiting.length && subject.draft && state.place.files !== subject.id) go({ files: subject.id });
      if (waiting.length) return false;
    }
    return true;
  });
}

/** The field that a small JSON file holds the value of, such as a camera's, with that value. */
async function settingIn(blob) {
  if (extensionOf(blob.name) !== ".json" || blob.size > MAX_SETTINGS_BYTES) return null;
  const value = await blob.text().then(JSON.parse).catch(() => null);
  const names = Object.keys(value ?? {});
  const fits = (field) => field.type === "group" && names.every((name) => field.fields.some((part) => part.name === name));
  const field = names.length && allTasks().flatMap(fieldsOf).find(fits);
  return field ? { field, value } : null;
}

/** Those that a side file belongs to: the only entry, or else the ones whose names its own starts with. */
function ownersOf(blob, entries) {
  const stem = stemOf(blob.name);
  const named = entries.filter(({ file }) => stem.startsWith(stemOf(file.name)) && !/[a-z0-9]/.test(stem.charAt(stemOf(file.name).length)));
  const longest = Math.max(...named.map(({ file }) => stemOf(file.name).length));
  return entries.length === 1 ? entries : named.filter(({ file }) => stemOf(file.name).length === longest);
}

/** Attach side files and settings to their entries, and return a notice about those that fit none. */
function attachAll(sides, entries) {
  const [unused, filled] = [[], new Set()];
  for (const { blob, setting } of sides) {
    if (setting && !setting.field.per_file) {
      const { field, value } = setting;
      const takers = allTasks().filter((task) => fieldsOf(task).some(({ name }) => name === field.name));
      for (const task of takers.includes(currentTask()) ? [currentTask()] : takers) setOptions(task, { ...optionsOf(task), [field.slot]: value });
      continue;
    }
    const field = setting?.field ?? allTasks().flatMap(fieldsOf).find(({ kind }) => kind === sideKindOf(blob.name));
    const owners = field ? ownersOf(blob, entries).filter(({ id }) => !filled.has(id + field.name)) : [];
    for (const entry of owners) {
      entry.attached[field.name] = setting?.value ?? newFile(blob);
      filled.add(entry.id + field.name);
    }
    if (!owners.length) unused.push(blob.name);
  }
  return unused.length ? `Not used: ${listed(unused)}. Drop one log with its photo or video, or give them the same name.` : null;
}

/** A Live Photo is a photo and a short MOV of the same name. The user means the photo. */
function setLiveClipsAside(entries) {
  const photos = new Set(entries.filter(({ file }) => file.kind === "photo").map(({ file }) => stemOf(file.name)));
  for (const entry of entries) entry.aside = extensionOf(entry.file.name) === ".mov" && photos.has(stemOf(entry.file.name));
}

/** Take the files that the user chose. They start a new draft, unless `adding` them to the current subject. */
export async function takeFiles(chosen, adding = false) {
  const wanted = chosen.filter(({ name }) => !SIDECARS.test(name));
  if (chosen.length && !wanted.length) return updateView({ notice: "There is no photo or video among these files." });
  const blobs = resumeUploads(wanted).sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const sides = await Promise.all(blobs.filter(({ name }) => sideKindOf(name)).map(async (blob) => ({ blob, setting: await settingIn(blob) })));
  const entries = blobs.filter(({ name }) => !sideKindOf(name)).map((blob) => newEntry(newFile(blob, kindOf(blob))));
  setLiveClipsAside(entries);
  if (entries.length) {
    const notice = attachAll(sides, entries.filter((entry) => !entry.aside));
    if (adding) editSubject((subject) => Object.assign(subject, { entries: [...subject.entries, ...entries], notice }));
    else addDraft(entries, notice);
  } else if (sides.length && currentSubject()) {
    editSubject((subject) => (subject.notice = attachAll(sides, sides.length > 1 && subject.entries.length > 1 ? subject.entries : [currentEntry(subject)])));
  } else if (sides.length) updateView({ notice: attachAll(sides, []) });
  update();
}
