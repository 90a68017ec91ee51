// The owner's galleries, and the service's models.
import { fetchJson, remove } from "../core/api.js";
import { state, update } from "../core/state.js";

const pathOf = (name) => `/v1/galleries/${encodeURIComponent(name)}`;

async function loadGallery(name) {
  const gallery = await fetchJson(pathOf(name)).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  state.galleries.set(name, gallery);
  update();
}

/** A gallery, or null if there is none. A view gets undefined at first, and is rendered again when it arrives. */
export function galleryNamed(name) {
  if (!state.galleries.has(name)) {
    state.galleries.set(name, undefined);
    loadGallery(name);
  }
  return state.galleries.get(name);
}

export async function loadModelsAndGalleries() {
  const loading = [
    fetchJson("/v1/models"),
    fetchJson("/v1/galleries"),
    ...[...state.galleries.keys()].map(loadGallery),
  ];
  const [{ models }, { galleries }] = await Promise.all(loading);
  update({ models, galleryNames: galleries });
}

export const referenceUrl = (gallery, index) => `/v1/galleries/${gallery.name}/${gallery.version}/${index}`;

/** Add pictures to a gallery, which is made if there is none. */
export async function addReferences(name, blobs, onUpload) {
  const body = new FormData();
  for (const blob of blobs) body.append("images", blob);
  const [path, method] = state.galleryNames.includes(name) ? [`${pathOf(name)}/images`, "POST"] : [pathOf(name), "PUT"];
  await fetchJson(path, { method, body, onUpload });
  await loadModelsAndGalleries();
}

export async function removeLabel(name, label) {
  await remove(`${pathOf(name)}/images/${encodeURIComponent(label)}`);
  await loadModelsAndGalleries();
}

export async function deleteGallery(name) {
  await remove(pathOf(name));
  await loadModelsAndGalleries();
}
