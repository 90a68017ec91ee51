// What the page says of each task. Its fields come from the service's OpenAPI document.
export const TASKS = {
  deblur: {
    about: "Removes camera shake. The blur is estimated, unless you draw it on the photo or give a gyro log.",
    takes: "A blurred photo",
    first: ["motion"],
    sample: { files: ["blurred.jpg"], fields: { motion: '{"rotation": 0.02, "shift": [18, 7]}' }, reference: "reference.png" },
  },
  dehaze: {
    about: "Removes haze, fog and smog.",
    takes: "A hazy photo",
    first: ["strength"],
    sample: { files: ["hazy.jpg"] },
  },
  fuse: {
    about: "Merges photos with different focus into one that is sharp throughout.",
    takes: "Two or more photos of one view",
    first: [],
    sample: { files: ["near.jpg", "far.jpg"] },
  },
  stabilize: {
    about: "Takes the shake out of a video.",
    takes: "A shaky video",
    first: ["smoothness", "lock"],
    sample: { files: ["shaky.mp4"] },
  },
  classify: {
    about: "Recognises what a spinning camera saw, by a model or against one of your galleries.",
    takes: "A photo, spun or sharp",
    first: ["model", "gallery"],
    sample: { files: ["digit.jpg"], fields: { model: "digits" } },
  },
};

export const isVideo = (file) => file.type.startsWith("video/") || /\.(mp4|mov|m4v|webm|mkv|avi|m2?ts|3gp)$/i.test(file.name);

/** The task that suits these files: the chosen one, if it does. */
export function taskFor(files, chosen) {
  if (files.some(isVideo)) return "stabilize";
  if (files.length > 1) return "fuse";
  return chosen === "stabilize" && files[0].type.startsWith("image/") ? "deblur" : chosen;
}
