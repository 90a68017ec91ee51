// The page's one state. Whoever changes it calls `update`, which tells the watchers: the views and the storage.

export const state = {
  setup: null, // The tasks, and whatever else the service says about itself.
  locked: false, // Whether the service wants a key that the page lacks.
  trouble: null, // Why requests are being retried.
  failure: null, // Why the last action failed, until the user dismisses it.
  models: [],
  galleryNames: [],
  galleries: new Map(),
  jobs: new Map(),
  olderJobs: null, // The cursor of the listing's next page.
  place: {}, // What the URL names: a `job` and the one that it is compared `with`, a `batch`, or `files`.
  view: {}, // What is forgotten on leaving a place, such as the entry that is shown.
  dialog: null,
  question: null,
  dragging: false,
  // These outlive the tab.
  task: null,
  options: {}, // By task and slot, as they were typed.
  cancelling: [], // The jobs whose cancellation the service has yet to confirm.
  subjects: {},
};

const watchers = new Set();
let scheduled = false;

export const watch = (watcher) => watchers.add(watcher);

export function update(changes = {}) {
  Object.assign(state, changes);
  if (scheduled) return;
  scheduled = true;
  queueMicrotask(() => {
    scheduled = false;
    [...watchers].forEach((watcher) => watcher());
  });
}

export const updateView = (changes) => update({ view: { ...state.view, ...changes } });

/** Wait for a condition on the state. */
export function until(condition) {
  return new Promise((resolve) => {
    const check = () => condition() && (watchers.delete(check), resolve());
    watch(check);
    check();
  });
}
