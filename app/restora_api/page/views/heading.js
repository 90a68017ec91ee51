// The bar above whatever the stage shows.
import { h } from "../core/dom.js";
import { update } from "../core/state.js";
import { download } from "../model/media.js";
import { button, icon } from "./parts.js";

const downloading = new Set();

export function heading(title, details, ...actions) {
  const parts = details.filter(Boolean).map((detail, index) => [index && !detail.tag && " · ", detail]);
  return h(
    "header.heading",
    null,
    h(".titles", null, h("h2.name", { id: "title", title }, title), h("p.hint", { id: "details" }, parts)),
    h(".row", null, actions),
  );
}

export async function save(path, name) {
  downloading.add(path);
  update();
  try {
    await download(path, name);
  } finally {
    downloading.delete(path);
    update();
  }
}

export function downloadButton(path, name, label, isPrimary = true) {
  const unavailable = downloading.has(path);
  return button(
    isPrimary ? ".primary" : "",
    { id: "download", unavailable, onclick: () => save(path, name) },
    icon("download"),
    unavailable ? "Fetching…" : label,
  );
}
