// Short names and states for files, drafts and jobs.
import { counted, formatBytes, formatClock } from "../core/util.js";
import { factsOf } from "../model/media.js";
import { filesOf, mainFilesOf } from "../model/subjects.js";
import { isPaused, isUploading, shareSent } from "../model/uploads.js";

export function countOfFiles(files) {
  const kinds = new Set(files.map(({ kind }) => kind));
  return counted(files.length, kinds.size === 1 ? files[0].kind : "file");
}

export const titleOfFiles = (files) => (files.length === 1 ? files[0].name : countOfFiles(files));

export function titleOfJob(job) {
  const files = mainFilesOf(job);
  return files.length > 1 ? `${files[0].name} and ${files.length - 1} more` : files[0].name;
}

/** Such as "4032 × 3024 · 3.1 MB". */
export function measuresOf(file) {
  const facts = file.complete && factsOf(file.url);
  if (!facts?.kind) return [];
  return [
    `${facts.width} × ${facts.height}`,
    facts.seconds && formatClock(facts.seconds),
    facts.pages > 1 && counted(facts.pages, "page"),
    formatBytes(facts.bytes),
  ];
}

export function shareUploaded(subject) {
  const files = subject.entries.flatMap(filesOf).filter((file) => !file.problem);
  const total = (sizeOf) => files.reduce((sum, file) => sum + sizeOf(file), 0);
  return total((file) => (file.size ?? 0) * shareSent(file)) / (total((file) => file.size ?? 0) || 1);
}

export function draftStatus(draft) {
  const files = draft.entries.flatMap(filesOf);
  if (files.some(isUploading))
    return { status: `Uploading, ${Math.floor(100 * shareUploaded(draft))} %`, tone: "busy" };
  if (files.some(isPaused)) return { status: "Upload paused", tone: "bad" };
  if (draft.outbox) return { status: "Starting", tone: "busy" };
  const refused = draft.entries.filter((entry) => entry.refusal || filesOf(entry).some((file) => file.problem)).length;
  if (refused) return { status: draft.entries.length > 1 ? `${refused} not accepted` : "Not accepted", tone: "bad" };
  return { status: "Ready" };
}
