// Works out what dropped files are: photos and videos, their logs and camera files, and what does not belong.
import { go } from "../core/place.js";
import { state, until, update, updateView } from "../core/state.js";
import { byName, listed } from "../core/util.js";
import { knownFacts } from "./media.js";
import { addDraft, currentEntry, currentSubject, editSubject, filesOf, newEntry } from "./subjects.js";
import { allTasks } from "./tasks.js";
import { hasExpired, isPaused, isSameFile, newFile, upload } from "./uploads.js";

const SIDECARS = /^\.|^(thumbs\.db|desktop\.ini)$|\.(aae|xmp|thm|lrv|lrf|pp3|dop)$/i; // Other programs' own files.
const SIDE_FILES = /\.(gcsv|csv|tsv|txt|json|npy|flo)$/i;
const MAX_LIVE_S = 6; // A Live Photo lasts about 3 s. A longer video only happens to share its name with a photo.
const HEAD_BYTES = 8192;

const stemOf = (name) => name.replace(/\.[^.]*$/, "").toLowerCase();
const extensionOf = (name) => /\.[^.]*$/.exec(name)?.[0].toLowerCase();
const allFields = () => allTasks().flatMap((task) => Object.values(task.variants).flatMap((variant) => variant.fields));

function kindOf({ name, type }) {
  return type.startsWith("video/") || state.setup.video_extensions.includes(extensionOf(name)) ? "video" : "photo";
}

/** The files of a drop, with those inside its folders. */
export async function droppedFiles({ items, files }) {
  const read = async (entry) => {
    if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
    const [reader, found] = [entry.createReader(), []];
    for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;)
      found.push(...some);
    return (await Promise.all(found.filter(({ name }) => !name.startsWith(".")).map(read))).flat();
  };
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.some((entry) => entry.isDirectory) ? (await Promise.all(entries.map(read))).flat() : [...files];
}

/** Go on with the uploads that were waiting for these files, and return the other files. */
function resumeUploads(blobs) {
  return blobs.filter((blob) => {
    for (const subject of Object.values(state.subjects)) {
      const waiting = subject.entries
        .flatMap(filesOf)
        .filter((file) => (isPaused(file) || hasExpired(file)) && isSameFile(file, blob));
      waiting.forEach((file) => upload(file, blob));
      if (waiting.length && subject.draft && state.place.files !== subject.id) go({ files: subject.id });
      if (waiting.length) return false;
    }
    return true;
  });
}

/** The `field` that a side file is for. If it holds a field's `value`, as a camera's JSON does, that comes too. */
async function identify(blob) {
  const ofKind = (kind) => ({ blob, field: allFields().find((field) => field.kind === kind) });
  if (/\.(npy|flo)$/i.test(blob.name)) return ofKind("flow");
  const head = await blob.slice(0, HEAD_BYTES).text();
  if (extensionOf(blob.name) === ".json") {
    const value = await new Response(head).json().catch(() => null);
    const names = Object.keys(value ?? {});
    const field = allFields().find(
      ({ type, fields }) => type === "group" && names.some((name) => fields.some((part) => part.name === name)),
    );
    return field ? { blob, field, value } : ofKind("gyro");
  }
  // A log's row has a time and three rates. A list of frame times has fewer cells.
  const cells =
    head
      .trim()
      .split("\n")
      .at(-2)
      ?.trim()
      .split(/[,;\t ]+/) ?? [];
  if (!/\d/.test(cells[0] ?? "")) return { blob };
  return ofKind(cells.length < 4 ? "times" : "gyro");
}

/** Those that a side file belongs to: the only entry, or else the ones whose names its own starts with. */
function ownersOf({ blob, value }, entries) {
  const stem = stemOf(blob.name);
  const named = entries.filter(
    ({ file }) => stem.startsWith(stemOf(file.name)) && !/[a-z0-9]/.test(stem.charAt(stemOf(file.name).length)),
  );
  const longest = Math.max(...named.map(({ file }) => stemOf(file.name).length));
  const isForAll = entries.length === 1 || (value && stem === "camera");
  return isForAll ? entries : named.filter(({ file }) => stemOf(file.name).length === longest);
}

/** Attach side files to their entries, and return a notice about those that fit none. */
function attachAll(sides, entries) {
  const [unused, filled] = [[], new Set()];
  for (const side of sides) {
    const { blob, field, value } = side;
    const owners = field ? ownersOf(side, entries).filter(({ id }) => !filled.has(id + field.name)) : [];
    for (const entry of owners) {
      entry.attached[field.name] = value ?? newFile(blob);
      filled.add(entry.id + field.name);
    }
    if (!owners.length) unused.push(blob.name);
  }
  const names = unused.length > 3 ? [...unused.slice(0, 2), `${unused.length - 2} more`] : unused;
  return unused.length
    ? `Not used: ${listed(names)}. A log must come with one photo or video, or be named after one.`
    : null;
}

/** A Live Photo is a photo and a short clip of the same name. The user means the photo. */
function setLiveClipsAside(entries) {
  const photos = new Set(entries.filter(({ file }) => file.kind === "photo").map(({ file }) => stemOf(file.name)));
  for (const entry of entries.filter(({ file }) => /\.(mov|mp4)$/i.test(file.name) && photos.has(stemOf(file.name)))) {
    entry.aside = true;
    until(() => entry.file.complete || entry.file.problem).then(() => {
      if (knownFacts(entry.file.url)?.seconds > MAX_LIVE_S) entry.aside = false;
      update();
    });
  }
}

/** Take the files that the user chose. They start a new draft, unless `adding` them to the current subject. */
export async function takeFiles(chosen, adding = false) {
  const wanted = chosen.filter(({ name }) => !SIDECARS.test(name));
  if (chosen.length && !wanted.length) return updateView({ notice: "There is no photo or video among these files." });
  const blobs = resumeUploads(wanted).sort((a, b) => byName(stemOf(a.name), stemOf(b.name)));
  const sides = await Promise.all(blobs.filter(({ name }) => SIDE_FILES.test(name)).map(identify));
  const entries = blobs
    .filter(({ name }) => !SIDE_FILES.test(name))
    .map((blob) => newEntry(newFile(blob, kindOf(blob))));
  setLiveClipsAside(entries);
  if (entries.length) {
    const notice = attachAll(
      sides,
      entries.filter((entry) => !entry.aside),
    );
    if (adding) editSubject((subject) => Object.assign(subject, { entries: [...subject.entries, ...entries], notice }));
    else addDraft(entries, notice);
  } else if (sides.length && currentSubject()) {
    editSubject(
      (subject) =>
        (subject.notice = attachAll(
          sides,
          sides.length > 1 && subject.entries.length > 1 ? subject.entries : [currentEntry(subject)],
        )),
    );
  } else if (sides.length) updateView({ notice: attachAll(sides, []) });
  update();
}
