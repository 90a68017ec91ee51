// The URL's fragment names what is shown, so that Reload, Back and bookmarks all lead to it.
import { state, update } from "./state.js";

export const linkTo = (place) => `#${new URLSearchParams(place)}`;

export function readPlace() {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (place.job && place.job === state.place.job) return update({ place }); // Only the comparison has changed.
  update({ place, view: {} });
  for (const pane of [window, document.querySelector("#stage")]) pane?.scrollTo(0, 0);
}

export function go(place, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(place));
  readPlace();
}
