// Small pieces that many views use.
import { h } from "../core/dom.js";
import { update } from "../core/state.js";
import { droppedFiles } from "../model/intake.js";

const ICONS = {
  add: "M12 5v14M5 12h14",
  subtract: "M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  enlarge: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  trash: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
  play: "M8 5v14l11-7z",
  pause: "M8 5v14M16 5v14",
  back: "M14 6l-6 6 6 6",
  forward: "M10 6l6 6-6 6",
  sides: "M9 8l-4 4 4 4M15 8l4 4-4 4",
  picture: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9h.01",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICONS[name] }));

/** A button that stays focusable while it is `unavailable`, so that the keyboard does not lose its place. */
export function button(selector, { onclick, unavailable, ...properties }, ...children) {
  const own = { type: "button", "aria-disabled": unavailable || undefined, onclick: unavailable ? null : onclick };
  return h(`button${selector}`, { ...own, ...properties }, ...children);
}

export const iconButton = (name, label, properties) =>
  button(".quiet.square", { "aria-label": label, title: label, ...properties }, icon(name));

/** A button that opens the file chooser. */
export function chooser(selector, { onfiles, ...input }, ...children) {
  const onchange = ({ target }) => {
    const files = [...target.files];
    target.value = ""; // So that the same file can be chosen again.
    if (files.length) onfiles(files);
  };
  return h(`label.button${selector}`, null, h("input.unseen", { type: "file", onchange, ...input }), ...children);
}

/** Properties that let an element take dropped files for itself. */
export const takingDrops = (onfiles) => ({
  async ondrop(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    onfiles(await droppedFiles(event.dataTransfer));
  },
});

export const thumbnail = (url, side = 160) => h("stored-picture.thumbnail", { props: { url, side } });

/** `tone` is "note", "caution" or "error". */
export function callout(tone, text, ...actions) {
  const shown = actions.flat().filter(Boolean);
  return h(
    `.callout.${tone}`,
    { role: tone === "error" ? "alert" : "status" },
    h("p", null, text),
    shown.length && h(".row", null, shown),
  );
}

export const progress = (share, label) => h("progress", { max: 1, value: share || undefined, "aria-label": label });

export function modal(id, title, onclose, ...children) {
  const head = h(
    "header",
    null,
    h("h2", { id: `${id}-title` }, title),
    iconButton("close", "Close", { onclick: (event) => event.target.closest("dialog").close() }),
  );
  return h(
    "dialog",
    { key: id, id, "aria-labelledby": `${id}-title`, mounted: (dialog) => dialog.showModal(), onclose },
    head,
    ...children,
  );
}

/** Ask before something is destroyed. */
export const confirmThen = (title, text, verb, action) => () => update({ question: { title, text, verb, action } });
