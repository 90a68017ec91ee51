// Keeps the chosen task, its options and the files that are not yet jobs in the browser, for each owner apart.
import { state, update, watch } from "./state.js";

const SETTINGS = ["task", "options", "cancelling"];
const SUBJECT = "subject.";

/** Each subject is an item of its own, and a tab writes only what it has changed, so tabs do not undo each other. */
function items() {
  const subjects = Object.entries(state.subjects).map(([id, subject]) => [SUBJECT + id, subject]);
  const all = [...SETTINGS.map((name) => [name, state[name]]), ...subjects];
  return new Map(all.map(([name, value]) => [name, JSON.stringify(value)]));
}

export function restoreAndKeep(owner) {
  const prefix = `restora.1.${owner}.`; // The 1 is the version of this format.
  for (const [key, text] of Object.entries(localStorage)) {
    const name = key.startsWith(prefix) ? key.slice(prefix.length) : "";
    if (SETTINGS.includes(name)) state[name] = JSON.parse(text);
    else if (name.startsWith(SUBJECT)) state.subjects[name.slice(SUBJECT.length)] = JSON.parse(text);
  }
  let written = items();
  watch(() => {
    const [before, now] = [written, (written = items())];
    for (const name of before.keys()) if (!now.has(name)) localStorage.removeItem(prefix + name);
    try {
      for (const [name, text] of now) if (text !== before.get(name)) localStorage.setItem(prefix + name, text);
    } catch {
      update({ failure: "The browser has no room to remember these files. Run them before you reload or leave." });
    }
  });
}
