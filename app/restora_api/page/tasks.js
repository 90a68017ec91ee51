// The tasks, as the service's OpenAPI document describes them.
export const TASKS = {};

export function loadTasks(document) {
  for (const { post } of Object.values(document.paths)) {
    if (!post?.["x-restora-page"]) continue;
    const fields = post.requestBody.content["multipart/form-data"].schema.properties;
    TASKS[post.operationId] = { ...post["x-restora-page"], fields };
  }
}

/** How the task treats these files: its input `field`, what it `returns`, and the `fields` that apply. */
export function variantFor(task, files) {
  const { variants, fields } = TASKS[task];
  const variant = (files.some(isVideo) && variants.find((x) => x.input === "video")) || variants[0];
  const options = Object.entries(fields)
    .slice(variants.length)
    .map(([name, schema]) => [name, "x-restora-by-input" in schema ? schema["x-restora-by-input"][variant.noun] : schema]);
  return { ...variant, fields: Object.fromEntries(options.filter(([, schema]) => schema)) };
}

const takes = (task, input) => TASKS[task].variants.some((x) => x.input === input);

const firstTaskTaking = (input) => Object.keys(TASKS).find((name) => TASKS[name].variants[0].input === input);

export const isVideo = (file) => file.type.startsWith("video/") || /\.(mp4|mov|m4v|webm|mkv|avi|m?ts|m2ts|3gp)$/i.test(file.name);

/** The task that suits these files: the chosen one, if it does. */
export function taskFor(files, chosen) {
  if (files.some(isVideo)) return takes(chosen, "video") ? chosen : firstTaskTaking("video");
  if (files.length > 1) return takes(chosen, "stack") ? chosen : firstTaskTaking("stack");
  return variantFor(chosen, files).input === "video" && files[0].type.startsWith("image/") ? firstTaskTaking("image") : chosen;
}
