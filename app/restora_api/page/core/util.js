export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** crypto.randomUUID exists only over HTTPS. */
export const newId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((x) => x.toString(36)).join("");

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export const titled = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const listed = (words) => new Intl.ListFormat("en-GB").format(words);

export const byName = new Intl.Collator("en", { numeric: true }).compare;

export const rounded = (value, decimals) => Number(value.toFixed(decimals));

/** A function that runs actions, at most `limit` of them at a time. */
export function limiter(limit) {
  const waiting = [];
  let running = 0;
  return async (action) => {
    if (running < limit) running++;
    else await new Promise((resolve) => waiting.push(resolve));
    try {
      return await action();
    } finally {
      if (waiting.length) waiting.shift()();
      else running--;
    }
  };
}

export function formatBytes(bytes) {
  const power = clamp(Math.floor(Math.log10(bytes) / 3), 1, 3);
  return `${(bytes / 1000 ** power).toFixed(power > 1 ? 1 : 0)} ${"kMG"[power - 1]}B`;
}

/** Seconds as 1:05.3. */
export function formatClock(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

/** The time of day for today, and otherwise the date. */
export function formatMoment(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, isToday ? { timeStyle: "short" } : { day: "numeric", month: "short" });
}
