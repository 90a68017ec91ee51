// One video on the player's clock. If the browser cannot play the file, the service converts it a window at a time.
import { fetchBlob, key, relative, withQuery } from "../core/api.js";
import { clamp } from "../core/util.js";
import { fetchPicture, loadFacts } from "../model/media.js";
import { explain } from "../model/messages.js";

const TYPES = { h264: "avc1.640028", hevc: "hvc1.2.4.L123.B0", vp9: "vp09.00.10.08", av1: "av01.0.08M.08" };
const MAX_FETCHED_BYTES = 200e6; // With a key, a file must be fetched whole before it plays.
export const MARGIN_S = 0.005;

export class Track {
  video = Object.assign(document.createElement("video"), { playsInline: true, muted: true, preload: "auto" });
  isCopy = false;
  problem = null;
  #window = null;
  #isEmpty = false; // Whether no frame starts in the window.
  #prefetched = {};
  #closing = new AbortController();

  /** `offset` is the time of its first frame on the clock. `onfailure` is called if it stops playing. */
  constructor({ url, offset, blob }, onfailure) {
    Object.assign(this, { url, offset, onfailure });
    this.ready = this.#guarded(() => this.#open(blob));
  }

  get end() {
    return this.offset + (this.facts?.seconds ?? 0);
  }

  get #base() {
    return this.offset + (this.isCopy ? this.#window * this.facts.window_s : 0);
  }

  /** Its time on the clock. Once a window has ended, that is the start of the next. */
  get time() {
    if (!this.video.ended && !this.#isEmpty) return this.#base + this.video.currentTime;
    return this.isCopy ? Math.min(this.#base + this.facts.window_s + MARGIN_S, this.end) : this.end;
  }

  covers(time) {
    return !this.problem && time >= this.offset - MARGIN_S && time < this.end;
  }

  /** Whether it can go on playing at this time without loading anything. */
  holds(time) {
    return !this.isCopy || this.#window === this.#windowAt(time);
  }

  play() {
    if (this.video.paused && !this.video.ended && !this.#isEmpty) this.video.play().catch(() => {});
  }

  async seek(time) {
    await this.ready;
    if (this.problem) return;
    await this.#guarded(async () => {
      if (!this.holds(time)) await this.#loadWindow(this.#windowAt(time));
      if (this.#isEmpty) return;
      this.video.currentTime = clamp(time - this.#base, 0, Math.max(this.video.duration - MARGIN_S, 0));
      await this.#next("seeked");
    });
  }

  close() {
    this.#closing.abort();
    this.video.onerror = null;
    [this.video.src, this.video.poster].forEach((url) => URL.revokeObjectURL(url));
    this.video.removeAttribute("src");
    this.video.load();
  }

  async #guarded(action) {
    try {
      await action();
    } catch (error) {
      this.problem = explain(error);
    }
  }

  #windowAt(time) {
    return Math.floor(clamp(time - this.offset, 0, Math.max(this.facts.seconds - MARGIN_S, 0)) / this.facts.window_s);
  }

  /** Wait for an event, or else for a failure or for the track to be closed. */
  #next(event) {
    return new Promise((resolve) => {
      const waiting = new AbortController();
      for (const name of [event, "error"])
        this.video.addEventListener(name, () => (waiting.abort(), resolve()), { signal: waiting.signal });
      this.#closing.signal.addEventListener("abort", resolve, { signal: waiting.signal });
      if (this.#closing.signal.aborted || this.video.error) resolve();
    });
  }

  /** Return whether the browser shows a picture. With a codec that it lacks, it may play only the sound. */
  async #load(source) {
    this.#closing.signal.throwIfAborted();
    URL.revokeObjectURL(this.video.src);
    this.video.src = source instanceof Blob ? URL.createObjectURL(source) : relative(source);
    await this.#next("loadedmetadata");
    return !this.video.error && this.video.videoWidth > 0;
  }

  async #open(blob) {
    const { signal } = this.#closing;
    this.facts = await loadFacts(this.url);
    if (this.facts.problem) throw this.facts.problem;
    fetchPicture(this.url, 1280, signal).then(
      (poster) => (this.video.poster = URL.createObjectURL(poster)),
      () => {},
    );
    const { codec, bytes } = this.facts;
    const isAtHand = blob || (this.url.startsWith("/v1/jobs/") && (!key() || bytes <= MAX_FETCHED_BYTES));
    const mayPlay = isAtHand && codec in TYPES && this.video.canPlayType(`video/mp4; codecs="${TYPES[codec]}"`);
    this.isCopy = !(mayPlay && (await this.#load(blob ?? (key() ? await fetchBlob(this.url, { signal }) : this.url))));
    // The file may still fail later, by its content or by a broken connection.
    this.video.onerror = () => this.isCopy || ((this.isCopy = true), this.onfailure());
  }

  async #loadWindow(window) {
    const fetch = (index) =>
      fetchBlob(withQuery("/v1/page/clip", { file: this.url, window: index }), { signal: this.#closing.signal });
    const blob = await (this.#prefetched[window] ?? fetch(window));
    this.#isEmpty = !blob.size;
    if (blob.size && !(await this.#load(blob))) throw new Error("This browser cannot play video in H.264.");
    this.#window = window;
    this.#prefetched =
      (window + 1) * this.facts.window_s < this.facts.seconds ? { [window + 1]: fetch(window + 1) } : {};
    this.#prefetched[window + 1]?.catch(() => {}); // It is reported if that window is reached.
  }
}
