// The tasks, as the service's OpenAPI document describes them.
export const TASKS = {};

export function loadTasks(document) {
  for (const { post } of Object.values(document.paths)) {
    if (!post?.["x-restora-page"]) continue;
    const fields = post.requestBody.content["multipart/form-data"].schema.properties;
    TASKS[post.operationId] = { ...post["x-restora-page"], fields };
  }
}

export const takesVideo = (task) => TASKS[task].input === "video";

const firstTaskTaking = (input) => Object.keys(TASKS).find((name) => TASKS[name].input === input);

export const isVideo = (file) => file.type.startsWith("video/") || /\.(mp4|mov|m4v|webm|mkv|avi|m?ts|m2ts|3gp)$/i.test(file.name);

/** The task that suits these files: the chosen one, if it does. */
export function taskFor(files, chosen) {
  if (files.some(isVideo)) return takesVideo(chosen) ? chosen : firstTaskTaking("video");
  if (files.length > 1) return TASKS[chosen].input === "stack" ? chosen : firstTaskTaking("stack");
  return takesVideo(chosen) && files[0].type.startsWith("image/") ? firstTaskTaking("image") : chosen;
}
